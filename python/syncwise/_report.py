"""The JSON reports as objects."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeVar

Record = TypeVar("Record")


@dataclass(frozen=True)
class Location:
    file: str
    line: int
    column: int
    label: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.label}"


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: Literal["error", "warning"]
    message: str
    kernels: list[str]
    locations: list[Location]
    """The site first."""
    notes: list[str]
    safe_if: str | None
    replay: list[str] | None
    """The arguments that make the command show the fault again, if it has a witness."""
    guesses: list[str] = field(default_factory=list)
    """The inputs that the witness needs, and that nothing known fixes."""
    cause: int | None = None
    """The findings of one report that have the same number have one cause."""

    def __str__(self) -> str:
        return "\n  ".join([f"{self.severity}[{self.rule}]: {self.message}", *map(str, self.locations), *self.notes])


RaceVerdict = Literal["proved", "conditional", "fault", "unproven"]


@dataclass(frozen=True)
class Races:
    shared: RaceVerdict = "unproven"
    global_: RaceVerdict = "unproven"
    assumes: list[str] = field(default_factory=list)
    """The conditions on the arguments that a conditional verdict needs."""
    requires: list[str] = field(default_factory=list)
    """The conditions on blockDim and gridDim that the proofs need."""
    reason: str | None = None


@dataclass(frozen=True)
class Kernel:
    name: str
    symbol: str
    file: str
    arch: str
    sync_sites: int
    verdict: Literal["proved", "fault", "unproven"]
    requires: list[str]
    reason: str | None
    races: Races = field(default_factory=Races)

    def __str__(self) -> str:
        return f"{self.name}: {self.verdict}; shared races: {self.races.shared}; global races: {self.races.global_}"


@dataclass(frozen=True)
class Skipped:
    file: str
    reason: str


@dataclass(frozen=True)
class Uninstantiated:
    name: str
    file: str
    line: int


@dataclass(frozen=True)
class Partial:
    """A file whose kernels were checked without some of its headers or host code."""

    file: str
    missing_headers: list[str]
    host_code: list[Location]


@dataclass(frozen=True)
class Report:
    kernels: list[Kernel]
    findings: list[Finding]
    skipped: list[Skipped]
    uninstantiated: list[Uninstantiated]
    partial: list[Partial] = field(default_factory=list)
    unincluded: list[str] = field(default_factory=list)
    """Files with kernels, in a folder that was given, that were neither compiled nor included."""

    @property
    def ok(self) -> bool:
        """Nothing was skipped and no finding is an error, as for exit status 0."""
        return not self.skipped and all(finding.severity != "error" for finding in self.findings)

    def __str__(self) -> str:
        skipped = [f"skipped: {entry.file}: {entry.reason}" for entry in self.skipped]
        skipped += [f"partly checked: {entry.file}" for entry in self.partial]
        skipped += [f"not checked: nothing instantiates {entry.name}" for entry in self.uninstantiated]
        skipped += [f"not checked: nothing compiles the device code in {file}" for file in self.unincluded]
        verdicts = [str(kernel) for kernel in self.kernels]
        return "\n".join([*by_cause(self.findings), *skipped, *verdicts])


@dataclass(frozen=True)
class RunReport:
    outcome: Literal["ok", "hang", "illegal-instruction", "trap", "memory-fault", "limit", "unsupported"]
    cause: Location | None
    findings: list[Finding]
    output: str
    """What `printf` wrote."""

    @property
    def ok(self) -> bool:
        """The launch ran to its end, and no finding is an error."""
        return self.outcome == "ok" and all(finding.severity != "error" for finding in self.findings)

    def __str__(self) -> str:
        return "\n".join(
            str(part) for part in [*by_cause(self.findings), self.cause, f"outcome: {self.outcome}"] if part
        )


def by_cause(findings: list[Finding]) -> list[str]:
    """One text for each cause. Errors come first in a report, so the first finding is the gravest."""
    texts: dict[object, str] = {}
    for index, finding in enumerate(findings):
        key = ("alone", index) if finding.cause is None else finding.cause
        if key in texts:
            site = finding.locations[0]
            texts[key] += f"\n  the same cause gives `{finding.rule}` at {site.file}:{site.line}: {finding.message}"
        else:
            texts[key] = str(finding)
    return list(texts.values())


def build(kind: type[Record], data: dict[str, Any], **nested: object) -> Record:
    values = data | nested
    return kind(**{part.name: values[part.name] for part in fields(kind)})  # type: ignore[arg-type]


def findings_of(report: dict[str, Any], first_cause: int = 0) -> list[Finding]:
    return [
        build(
            Finding,
            finding,
            locations=[build(Location, at) for at in finding["locations"]],
            cause=first_cause + finding["cause"],
            replay=finding["witness"] and finding["witness"]["replay"],
        )
        for finding in report["findings"]
    ]


def report_of(parts: list[dict[str, Any]]) -> Report:
    report = Report([], [], [], [])
    for data in parts:
        for entry in data["kernels"]:
            races = build(Races, entry["races"], global_=entry["races"]["global"])
            report.kernels.append(build(Kernel, entry, races=races))
        report.findings.extend(findings_of(data, first_cause=len(report.findings)))
        report.skipped.extend(build(Skipped, entry) for entry in data["skipped"])
        report.uninstantiated.extend(build(Uninstantiated, entry) for entry in data["uninstantiated"])
        report.unincluded.extend(data["unincluded"])
        for entry in data["partial"]:
            report.partial.append(build(Partial, entry, host_code=[build(Location, at) for at in entry["host_code"]]))
    return report
