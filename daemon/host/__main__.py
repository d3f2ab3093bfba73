from ...client import Client
from ...client.endpoint import LocalEndpoint
from ...pipeline.runner import warm_up
from ...protocols.rpc.status import Greeting, HostSetup
from ..children import Parent
from .host import StageHost

parent = Parent()
parent.leave_with_parent()
setup = HostSetup.model_validate_json(parent.setup)
warm_up()
host = StageHost(setup.name, setup.hosts, Client(endpoint=LocalEndpoint(setup.address)))
parent.send(Greeting())
host.serve()
