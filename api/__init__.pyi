# The public names, for type checkers and for the lazy loader alike.
# These paths hold once installed, where this folder is the parent of the others.
# pyright: reportMissingImports=false
from .analysis.apply import classify as classify
from .analysis.cubes import open as open
from .analysis.metrics import score as score
from .analysis.registration import register as register
from .analysis.reports.exports import export_calibrated as export_calibrated
from .analysis.reports.exports import export_labels as export_labels
from .analysis.reports.exports import export_picture as export_picture
from .analysis.reports.exports import export_raw as export_raw
from .analysis.reports.exports import export_spectra as export_spectra
from .analysis.selection.cases import Cases as Cases
from .analysis.selection.cases import read_cases as read_cases
from .analysis.selection.select import select_bands as select_bands
from .analysis.studies.evaluation import evaluate as evaluate
from .analysis.studies.evaluation import train_study as train_study
from .analysis.studies.reprocessing import reprocess as reprocess
from .analysis.train import train as train
from .analysis.training.examples import Example as Example
from .analysis.unmixing.unmix import unmix as unmix
from .client.client import Client as Client
from .cubes.cube import Cube as Cube
from .pipeline.stage import Stage as Stage
from .protocols.errors import BandloomError as BandloomError
from .protocols.errors import BusyError as BusyError
from .protocols.errors import DamagedError as DamagedError
from .protocols.errors import DeniedError as DeniedError
from .protocols.errors import DeviceError as DeviceError
from .protocols.errors import InputError as InputError
from .protocols.errors import NoDaemonError as NoDaemonError
from .protocols.errors import SubjectError as SubjectError
from .protocols.errors import TooFastError as TooFastError
from .protocols.frames import ClassMap as ClassMap
from .protocols.frames import Frame as Frame
from .protocols.models.model import Model as Model
from .protocols.plan import Plan as Plan
from .protocols.products import Product as Product
from .protocols.rig import Rig as Rig
from .store.formats.maps import write_map as write_map
from .store.labels.classes import Labels as Labels
from .store.labels.classes import read_labels as read_labels
from .store.labels.regions import read_regions as read_regions
from .store.model import load_model as load_model
from .store.summary import summarise as summarise
from .store.tables.study import Study as Study
from .store.tables.study import read_study as read_study

__version__: str
