"""The options of Kubernetes incidents."""

from pydantic import Field, field_validator

from netarena_gym.core.options import Count
from netarena_gym.envs.k8s.options import MIN_SERVICES, ApplicationOptions

MAX_SERVICES = 60


class K8sIncidentOptions(ApplicationOptions):
    """The common options, with the size of a generated application or the manifests of your own."""

    strict: bool = Field(default=True, strict=True)
    services: Count | None = Field(default=None, ge=MIN_SERVICES, le=MAX_SERVICES)

    @field_validator("strict")
    @classmethod
    def _always_strict(cls, _: bool) -> bool:
        """Accept the common option, which changes nothing here: an incident is always graded strictly."""
        return True


class ResolvedOptions(K8sIncidentOptions):
    """The options as the generator gets them, with what was read from `manifests`."""

    application: str | None = None
    """The user's application as JSON."""
