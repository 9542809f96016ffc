"""What the model is told about its sandbox. No I/O."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from cellwall.model.units import format_duration, format_size

Mode = Literal["stateful", "one-shot", "joined"]

# Some clients cut a description at about 2,000 characters, so only these are named in it.
_WELL_KNOWN = """
    numpy pandas polars pyarrow duckdb scipy sympy statsmodels scikit-learn xgboost lightgbm torch jax
    matplotlib seaborn plotly altair bokeh pillow opencv-python networkx geopandas xarray nltk spacy
    openpyxl xlsxwriter python-docx pypdf reportlab beautifulsoup4 lxml pyyaml sqlalchemy pytest
"""
_STATE: dict[Mode, str] = {
    "stateful": "It is stateful: variables, imports and files stay from one call to the next.",
    "one-shot": "It is one-shot: every call gets a new sandbox, and no variable or file stays. "
    "Pass the inputs in `files`.",
    "joined": "It is stateful, and shared live with a person or another program: you see and change "
    "the same variables and files as they do.",
}


@dataclass(frozen=True)
class Facts:
    mode: Mode
    profile: Mapping[str, Any]
    packages: Mapping[str, str]
    budget: int

    @property
    def reaches_outside(self) -> bool:
        """With `ask`, a person may open a destination at any time."""
        return any(self.profile[key] for key in ("network", "secrets", "packages", "ask"))

    def _time(self) -> str:
        limit = self.profile["cell_timeout"]
        return f"{format_duration(limit)} a call" if limit else "no time limit on a call"

    def _limits(self) -> str:
        profile = self.profile
        limits = [self._time(), f"{format_size(profile['memory'])} of memory", f"{profile['cpus']:g} CPUs"]
        limits.append(f"{format_size(profile['disk'])} of disk")
        if self.mode != "one-shot":
            if profile["max_lifetime"]:
                limits.append(f"a lifetime of {format_duration(profile['max_lifetime'])}")
            if profile["idle_action"] == "shutdown" and profile["idle_timeout"]:
                limits.append(f"variables are dropped after {format_duration(profile['idle_timeout'])} idle")
        return f"Limits: {', '.join(limits)}. Output over {self.budget:,} characters is cut in the middle."

    def _files(self) -> str:
        share, mounts = self.profile["share"], self.profile["mounts"]
        text = "The working folder is /workspace. "
        if self.profile["image"] or self.profile["dockerfile"]:
            text = "The root is a container image, and can be written. `pwd` gives the working folder. "
        if share in ("none", []):
            text += "It starts empty, and the user's files are not there."
        elif share == "project":
            text += "It lies in the user's whole project, so paths such as ../data work."
        else:
            which = "" if share == "folder" else f" ({', '.join(share)})"
            text += f"It holds the user's project files{which}."
        if share not in ("none", []):
            text += " Your changes to them stay pending, and you cannot apply them to the user's disk."
        if mounts:
            text += f" Read-only data is in {', '.join(mounts)}."
        if self.profile["writable"]:
            text += (
                f" Changes to what matches {', '.join(self.profile['writable'])} do reach the user's project,"
                " deletions and renames too; code and configuration only if named exactly, or after all:."
            )
        where = {"folder": " to sandbox-outputs/ in", "in_place": " into"}.get(self.profile["outputs"])
        return text + (f" Data files that you write are copied{where} the user's folder." if where else "")

    def _packages(self) -> str:
        named = [f"{name} {self.packages[name]}" for name in _WELL_KNOWN.split() if name in self.packages]
        among = f", among them {', '.join(named)}" if named else ", none of them for data science"
        adding = (
            "`%pip install` works only for a few approved packages."
            if self.profile["wheelhouse"]
            else "No other can be installed."
        )
        if allowed := self.profile["packages"]:
            adding = f"`%pip install` can add {'others' if allowed == ['any'] else ', '.join(allowed)}."
        elif self.profile["ask"]:
            adding = "`%pip install` asks the user for others."
        listing = "importlib.metadata.distributions() lists them."
        return f"{len(self.packages)} packages are installed{among}. {listing} {adding}"

    def _network(self) -> str:
        if not (opened := self.profile["network"]):
            return "There is no network: downloads and web APIs fail."
        secrets = ", ".join(self.profile["secrets"])
        keys = f" These variables stand for credentials, and work in request headers: {secrets}."
        return f"The network reaches only {', '.join(opened)}." + (keys if secrets else "")

    def python(self) -> str:
        return "\n".join(
            [
                f"Run Python in an isolated sandbox, as a Jupyter cell. {_STATE[self.mode]}",
                self._network(),
                "You get what is printed, the value of the last expression, matplotlib plots as images, "
                "and a resource link for each file written in /workspace. input() does not work.",
                self._limits(),
                self._files(),
                self._packages(),
            ]
        )

    def command(self) -> str:
        shell = "Each command has a shell of its own, which starts in the working folder."
        same = "It sees the same files as run_python." if self.mode != "one-shot" else _STATE[self.mode]
        network = "the same network as run_python" if self.profile["network"] else "no network"
        return (
            f"Run a bash command in the sandbox, as an unprivileged user, with {network}. {same} {shell} "
            f"The usual text and archive tools are there. {self._limits()}"
        )
