"""The gateway of `K8sPolicy-v0`, which records the states that the cluster passes through, for grading."""

import json
from dataclasses import dataclass, field, replace
from http import HTTPStatus

from netarena_gym.envs.k8s.cluster.admission import MAX_OBJECT_BYTES, Admission
from netarena_gym.envs.k8s.cluster.api import HttpResponse
from netarena_gym.envs.k8s.cluster.gateway import ApiCall, Gateway
from netarena_gym.envs.k8s.cluster.listener import refusal
from netarena_gym.envs.k8s.cluster.policy_tenant import WRITABLE, ClusterState, PolicyTenant
from netarena_gym.envs.k8s.cluster.tenant import DERIVED


@dataclass
class CommandRecord:
    """The gateway's record of one command of the agent: the states that it led to, and its forbidden writes."""

    states: list[ClusterState] = field(default_factory=list)
    """The state after each kubectl command that wrote something, and after each deletion."""
    forbidden: dict[str, None] = field(default_factory=dict)
    """The violation for each write to an object that is not the agent's to change, in order."""
    writers: set[object] = field(default_factory=set)
    """One entry for each run of kubectl that wrote something."""


class PolicyGateway(Gateway):
    """A gateway that lets policies and Services be written, and records what each command changed.

    The tenant must have installed the application first, since the quotas and the first state are taken from it.
    """

    _tenant: PolicyTenant

    def __init__(self, tenant: PolicyTenant) -> None:
        super().__init__(tenant)
        for service in tenant.state.services:
            self.normaliser.service_address(service.key)
        self._admission = Admission(tenant.state)
        self._noted = tenant.state
        self._record = CommandRecord()
        self._ungraded_writer: object = None

    def finish_command(self) -> CommandRecord:
        """Return the record of the command that has just ended, and start a new one."""
        self._note_state()
        record, self._record = self._record, CommandRecord()
        return record

    def _prepare_to_read(self, call: ApiCall) -> None:
        """Bring Endpoints and EndpointSlices up to date, and hide events, which the server makes at random times."""
        if call.resource in DERIVED:
            self._tenant.publish_endpoints(call.resource)
        if call.resource == "events":
            call.query["fieldSelector"] = "metadata.name=none"

    def _write(self, call: ApiCall, writer: object) -> HttpResponse:
        """Pass on a write, and record the states and violations that it causes. `writer` is the run of kubectl."""
        if call.resource not in WRITABLE or call.part or call.namespace not in self._tenant.namespaces:
            response = self._relay(call)
            off_limits = call.resource not in WRITABLE or call.part
            if response.status == HTTPStatus.FORBIDDEN and off_limits and not call.is_dry_run:
                self._record.forbidden[f"tried to {call}, which is not yours to change"] = None
            return self._normalised(response, call)
        if call.method != "DELETE" and (reason := self._refusal_reason(call)):
            return refusal(HTTPStatus.FORBIDDEN, reason)
        if writer != self._ungraded_writer:
            self._note_state()
        response = self._relay(call)
        self._tenant.refresh(call.resource, call.namespace)  # Even a failure or a dry run may have written.
        self._record.writers.add(writer)
        self._ungraded_writer = writer
        if call.method == "DELETE":
            self._note_state()
        return self._normalised(response, call)

    def _refusal_reason(self, call: ApiCall) -> str | None:
        """Return why a write exceeds a quota or is not supported here (see `admission.py`), or None if it may go on.

        The write is sent to the server as a dry run, since only that shows a patch's result.
        """
        tried = self._relay(replace(call, query={**call.query, "dryRun": "All"}))
        if not tried.ok:
            return None
        if len(tried.body) > MAX_OBJECT_BYTES:
            return f"exceeded quota: an object may hold at most {MAX_OBJECT_BYTES // 1024} KiB"
        return self._admission.refusal_reason(call.resource, call.namespace, json.loads(tried.body), self._tenant.state)

    def _note_state(self) -> None:
        """Record the cluster's state for grading, if a write has changed it since the last one recorded."""
        if self._ungraded_writer is not None and self._tenant.state != self._noted:
            self._noted = self._tenant.state
            self._record.states.append(self._noted)
        self._ungraded_writer = None
