"""Band ratios and indices from the formulas of a rig or a plan."""

from collections.abc import Iterable, Iterator

from pydantic import Field, field_validator

from ...protocols.base import Name, UserConfig
from ...protocols.data.cube import References
from ...protocols.data.image import ImageDescription
from ...protocols.errors import InputError
from ...protocols.frames import Finding, Frame
from ...protocols.products import MAP_PRODUCTS, Product, ProductHeader
from ..measurement.formula import Formula, FormulaMap
from ..stage import Output, Stage


class Indices(Stage):
    """Gives each formula's product as soon as its bands are in. The finding `indices` says why one is not."""

    topic = "indices"
    takes_joined = True

    class Options(UserConfig):  # pyright: ignore[reportIncompatibleVariableOverride]
        formulas: dict[Name, str] = Field(default_factory=dict, max_length=16)

        @field_validator("formulas")
        @classmethod
        def _readable(cls, formulas: dict[str, str]) -> dict[str, str]:
            for name, text in formulas.items():
                if name.lower() in MAP_PRODUCTS:
                    raise ValueError(f"'{name}' is the class map's name")
                try:
                    Formula(text)
                except InputError as error:
                    raise ValueError(str(error).removesuffix(".")) from None
            return formulas

    @property
    def idle(self) -> bool:
        return not self.options.formulas

    def start(self, image: ImageDescription, references: References | None) -> None:
        self._acquisition, self._maps, self._unfit = image.name, dict[str, FormulaMap](), dict[str, str]()
        for name, text in self.options.formulas.items():
            # A scan's other images need not have a formula's bands.
            try:
                self._maps[name] = FormulaMap(Formula(text), image)
            except InputError as error:
                self._unfit[name] = str(error)

    def push(self, frame: Frame) -> Iterable[Output]:
        for each in self._maps.values():
            each.add(frame)
        return [frame, *(self._product(name) for name, each in list(self._maps.items()) if each.complete)]

    def finish(self) -> Iterator[Output]:
        yield from map(self._product, list(self._maps))
        if self._unfit:
            yield Finding(acquisition=self._acquisition, name=self.topic, value={**self._unfit})

    def _product(self, name: str) -> Product:
        header = ProductHeader(name=name, attributes={"formula": self.options.formulas[name]})
        return Product(header, self._maps.pop(name).values())
