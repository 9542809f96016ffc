"""What `cellwall serve` keeps for each of its tenants, who may change while it runs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from jupyter_events import EventLogger
from jupyter_server.serverapp import ServerApp
from prometheus_client import CollectorRegistry, Metric

from cellwall.model.tenants import Tenant
from cellwall.store.home import Home
from cellwall_server.events import Publisher
from cellwall_server.handlers.base import Parts
from cellwall_server.kernels import Kernels
from cellwall_server.metrics import Metrics
from cellwall_server.notebooks import Notebooks
from cellwall_server.programs import Programs
from cellwall_server.watcher import Watcher


class Tenants(CollectorRegistry):
    """As a registry, it gives the metrics of all, labelled by tenant."""

    def __init__(self, server: ServerApp) -> None:
        super().__init__()
        self.parts: dict[str, Parts] = {}
        self._server = server
        self._registries: dict[str, CollectorRegistry] = {}

    def change_to(self, listed: Sequence[Tenant]) -> None:
        """The sandboxes of one who is no longer listed run on until their own limits end them."""
        parts = {each.name: self._parts_of(each) for each in listed}
        for name in self.parts.keys() - parts.keys():
            self.parts[name].watcher.stop()
        self.parts = parts

    def _parts_of(self, tenant: Tenant) -> Parts:
        if known := self.parts.get(tenant.name):
            known.programs.policy = tenant.policy
            return replace(known, tenant_profile=tenant.profile)
        home = Home.current().of_tenant(tenant.name.lower())
        (folder := home.path / "folder").mkdir(mode=0o700, parents=True, exist_ok=True)
        notebooks, registry = Notebooks(str(folder), home), CollectorRegistry()
        self._registries[tenant.name] = registry
        publisher, metrics = Publisher(EventLogger(), notebooks), Metrics(registry)
        (watcher := Watcher(home, publisher, metrics, self._server.log)).start()
        programs = Programs(home, folder, tenant.policy)
        return Parts(
            home, notebooks, Kernels(self._server), publisher, metrics, watcher, programs, tenant.profile
        )

    def collect(self) -> Iterator[Metric]:
        merged: dict[str, Metric] = {}
        for name in self.parts:
            for metric in self._registries[name].collect():
                whole = merged.setdefault(metric.name, Metric(metric.name, metric.documentation, metric.type))
                whole.samples += [
                    each._replace(labels=each.labels | {"tenant": name}) for each in metric.samples
                ]
        yield from merged.values()
