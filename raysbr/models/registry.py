"""Models by name."""

from collections.abc import Sequence

from raysbr.data.protocol.folds import Catalogue
from raysbr.errors import InputError
from raysbr.models import plugins
from raysbr.models.base import Model, NeuralModel, PerDomain
from raysbr.models.config import ModelConfig
from raysbr.models.counting.content import Content
from raysbr.models.counting.itemknn import ItemKnn
from raysbr.models.counting.pop import Pop
from raysbr.models.counting.slist import Slist
from raysbr.models.counting.spop import SPop
from raysbr.models.counting.stan import Stan
from raysbr.models.cross_domain.cdhrm import Cdhrm
from raysbr.models.cross_domain.datmdi import DatMdi
from raysbr.models.cross_domain.dcmi import Dcmi
from raysbr.models.cross_domain.ddghm import Ddghm
from raysbr.models.cross_domain.mifn import Mifn
from raysbr.models.ensemble import ENSEMBLE, Ensemble, Member, blended
from raysbr.models.session.csrm import Csrm
from raysbr.models.session.dpan4rec import Dpan4Rec
from raysbr.models.session.fpmc import Fpmc
from raysbr.models.session.gru4rec import Gru4Rec
from raysbr.models.session.narm import Narm
from raysbr.models.session.niser import Niser
from raysbr.models.session.srgnn import SrGnn
from raysbr.models.session.srgtm import SrGtm
from raysbr.models.session.sriem import SrIem
from raysbr.models.session.stamp import Stamp
from raysbr.settings import suggestion

MODELS: dict[str, type[Model]] = {
    "dcmi": Dcmi,
    "srgtm": SrGtm,
    "pop": Pop,
    "spop": SPop,
    "itemknn": ItemKnn,
    "stan": Stan,
    "slist": Slist,
    "content": Content,
    "fpmc": Fpmc,
    "gru4rec": Gru4Rec,
    "narm": Narm,
    "stamp": Stamp,
    "srgnn": SrGnn,
    "niser": Niser,
    "sriem": SrIem,
    "csrm": Csrm,
    "dpan4rec": Dpan4Rec,
    "cdhrm": Cdhrm,
    "datmdi": DatMdi,
    "ddghm": Ddghm,
    "mifn": Mifn,
}
PLUGINS: dict[str, plugins.Plugin] = {}
_plugin_classes: dict[str, type[Model]] = {}


def resolve(reference: str) -> str:
    """The name of the model that a user means. It may run code, so stored names never come here."""
    if reference.lower() in MODELS:
        return reference.lower()
    if reference in PLUGINS:
        return reference
    if ".py:" in reference or reference in plugins.entry_point_names():
        read = plugins.from_file if ".py:" in reference else plugins.from_entry_point
        return register(read(reference))
    if reference.lower() == "auto":
        raise InputError("auto is not a model but a kind of sweep: run `raysbr sweep auto`")
    known = [*MODELS, *plugins.entry_point_names()]
    raise InputError(
        f"unknown model {reference!r}{suggestion(reference, known)}. "
        f"Give one of {', '.join(known)}, or path/to/file.py:Class"
    )


def name_of(kind: type[Model]) -> str:
    """The name of a class that a user gives in Python."""
    known = (name for name, each in (MODELS | _plugin_classes).items() if each is kind)
    return next(known, None) or register(plugins.from_class(kind))


def register(plugin: plugins.Plugin) -> str:
    if plugin.name not in PLUGINS:
        _plugin_classes[plugin.name] = plugin.load()
    PLUGINS[plugin.name] = plugin
    return plugin.name


def model_class(name: str) -> type[Model]:
    if name == ENSEMBLE:
        return Ensemble
    if kind := MODELS.get(name) or _plugin_classes.get(name):
        return kind
    raise InputError(f"this version of raysbr has no model {name!r}")


def is_neural(name: str) -> bool:
    return issubclass(model_class(name), NeuralModel)


def config_of(member: Member) -> ModelConfig:
    return model_class(member.model).Config.parse(member.params, short_name(member.model))


def short_name(name: str) -> str:
    return name.partition("@")[0]


def check_domains(name: str, domains: int) -> None:
    if model_class(name).cross_domain and domains != 2:
        raise InputError(
            f"{short_name(name)} needs two domains, and the data has one. Give --data once for "
            "each domain, or one file with a 'domain' column"
        )


def build_model(
    name: str, config: ModelConfig, catalogues: Sequence[Catalogue], has_time: bool
) -> Model:
    check_domains(name, len(catalogues))
    kind = model_class(name)
    if len(catalogues) > 1 and not kind.cross_domain:
        return PerDomain([build_model(name, config, [each], has_time) for each in catalogues])
    model = kind(config, catalogues, has_time)
    if not isinstance(model, NeuralModel):
        return model
    model.initialise()
    return blended(model) if model.config.blend else model
