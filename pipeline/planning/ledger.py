"""What an output folder knows: its files, and which pieces of which inputs each of them holds."""

import base64
import enum
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from han_model.errors import UsageError
from pipeline.formats import ReadOptions
from pipeline.planning.entries import ENTRY_SCHEMA, with_defaults
from pipeline.planning.tables import from_parquet, is_in, to_parquet, where, with_column

FORMAT_VERSION = 2

# All that decides what a row holds: the models' hashes, and the reading and summarising options.
Labelling = dict[str, Any]
LIMIT = "limit"  # only a trial's labelling has it
# Any other option is left out at its default, so that adding one changes no folder's labelling.
_ALWAYS_STATED = frozenset(
    "text_fields id_field keep format encoding max_document_bytes "  # noqa: SIM905
    "attention top_sentences top_words min_confidence".split()
)


def labelling_of(hashes: Mapping[str, str], *options: Any, limit: int | None = None) -> Labelling:
    """`hashes` are the models', by name. `options` are dataclasses."""
    values = {
        option.name: getattr(one, option.name)
        for one in options
        for option in fields(one)
        if option.name in _ALWAYS_STATED or getattr(one, option.name) != option.default
    }
    labelling = {"model": as_stored(hashes), **values, **({LIMIT: limit} if limit else {})}
    return dict(json.loads(json.dumps(labelling)))  # as a ledger gives it back


def as_stored(named: Mapping[str, str]) -> str | dict[str, str]:
    """The hash or the path of an only model stands by itself."""
    return named[""] if list(named) == [""] else dict(named)


def by_name(stored: str | dict[str, str]) -> dict[str, str]:
    return {"": stored} if isinstance(stored, str) else stored


def options_of(labelling: Labelling) -> ReadOptions:
    names = [field.name for field in fields(ReadOptions) if field.name in labelling]
    values = (tuple(one) if isinstance(one, list) else one for one in map(labelling.get, names))
    return ReadOptions(**dict(zip(names, values, strict=True)))  # type: ignore[arg-type]


class State(enum.StrEnum):
    WAITING = "waiting"  # finished, and under `_han/` until a commit
    PUBLISHED = "published"
    FOUND = "found"  # in `labels/`, though no run of this folder put it there
    MISSING = "missing"  # it should be in `labels/`
    BROKEN = "broken"  # in `labels/`, and unreadable


class Output(NamedTuple):
    """A unit's file of labels, and its file of rejects if it has any."""

    state: State
    labelling: Labelling = {}  # noqa: RUF012 - it is never changed
    schema: pa.Schema = pa.schema([])
    size: int = 0  # of the labels, by which a file that was cut or swapped shows
    rows: int = 0
    rejects: int = 0
    # By subfolder, the files that the next commit moves there.
    waiting: dict[str, str] = {}  # noqa: RUF012
    foreign: bool = False  # then it has no entries, and no input's rows replace its own

    @property
    def is_trial(self) -> bool:
        return LIMIT in self.labelling


@dataclass(frozen=True)
class Ledger:
    """A unit's rows belong in the folder as far as `entries` say. The commit makes that so."""

    run_id: str = ""  # the last run that has planned or committed
    labelling: Labelling = field(default_factory=dict)  # these three are as of the last commit
    model: str | dict[str, str] = ""  # its path, or several by name
    rows: int = 0
    outputs: dict[str, Output] = field(default_factory=dict)  # by unit
    entries: pa.Table = field(default_factory=ENTRY_SCHEMA.empty_table)
    # Read, but not yet accepted in place of earlier entries; and not read yet.
    pending: pa.Table = field(default_factory=ENTRY_SCHEMA.empty_table)
    planned: pa.Table = field(default_factory=ENTRY_SCHEMA.empty_table)
    notes: dict[str, Any] = field(default_factory=dict)  # the run's record, so far

    def published_schema(self) -> pa.Schema:
        """All the published files have the same. A trial's is no precedent."""
        outputs = (one for one in self.outputs.values() if not one.is_trial)
        return next((one.schema for one in outputs if one.state is State.PUBLISHED), pa.schema([]))

    def with_receipts(self, receipts: list["Ledger"]) -> "Ledger":
        """A receipt is the ledger of one finished unit. Of two tries at a unit, one counts."""
        outputs, pending = dict(self.outputs), [self.pending]
        for receipt in receipts:
            if outputs.keys().isdisjoint(receipt.outputs):
                outputs |= receipt.outputs
                pending.append(receipt.pending)
        planned = where(
            self.planned, ~is_in(self.planned["unit"], outputs.keys() - self.outputs.keys())
        )
        return replace(self, outputs=outputs, pending=pa.concat_tables(pending), planned=planned)

    def to_bytes(self) -> bytes:
        # Thousands of outputs share a few schemas and labellings.
        kinds: list[tuple[Labelling, bytes]] = []
        outputs = {}
        for unit, (state, labelling, schema, *rest) in self.outputs.items():
            kind = labelling, schema.serialize().to_pybytes()  # with its fields' metadata
            if kind not in kinds:
                kinds.append(kind)
            outputs[unit] = [state, kinds.index(kind), *rest]
        tables = [self.entries, self.pending, self.planned]
        about = {
            "format_version": FORMAT_VERSION,
            **{
                name: getattr(self, name)
                for name in ("run_id", "labelling", "model", "rows", "notes")
            },
            "kinds": [(one, base64.b64encode(schema).decode()) for one, schema in kinds],
            "outputs": outputs,
            "lengths": list(map(len, tables)),
        }
        return to_parquet(pa.concat_tables(tables), about)

    @classmethod
    def from_bytes(cls, content: bytes) -> "Ledger":
        table, about = from_parquet(content)
        if (version := about.pop("format_version")) == 1:
            return _from_format_1(table, about)
        if version != FORMAT_VERSION:
            raise UsageError(
                f"the output folder has format {version} and this release reads formats up to "
                f"{FORMAT_VERSION}: upgrade han-pipeline"
            )
        kinds = [
            (labelling, pa.ipc.read_schema(pa.py_buffer(base64.b64decode(schema))))
            for labelling, schema in about.pop("kinds")
        ]
        about["outputs"] = {
            unit: Output(State(state), *kinds[kind], *rest)
            for unit, (state, kind, *rest) in about["outputs"].items()
        }
        table = with_defaults(table)  # an earlier release had no laps
        accepted, pending, _ = about.pop("lengths")
        tables = table[:accepted], table.slice(accepted, pending), table[accepted + pending :]
        return cls(**about, entries=tables[0], pending=tables[1], planned=tables[2])


def _from_format_1(table: pa.Table, about: dict[str, Any]) -> Ledger:
    """It says only what was planned. The files in `labels/` must tell what was done."""
    versions = table["version"]
    # These stood for a file that had changed, was damaged, or could not be examined.
    unknown = pc.or_(table["stale"], is_in(versions, ["", "unreadable"]))
    plain = pc.replace_substring(versions, "gzip:", "")
    table = with_column(table, "version", pc.if_else(unknown, None, plain))
    table = table.append_column("gzip_encoded", pc.starts_with(versions, "gzip:"))
    return Ledger(about["run_id"], about["settings"], planned=with_defaults(table))
