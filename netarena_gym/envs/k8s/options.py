"""The options of the Kubernetes environment."""

import os
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from netarena_gym.core.options import Count, Options
from netarena_gym.envs.k8s.apps.boutique import BOUTIQUE_SIZE

MIN_SERVICES, MAX_SERVICES = 5, 120


class ApplicationOptions(Options):
    """The options that choose a Kubernetes application, beside those that every environment takes."""

    services: Count | None = Field(default=None, ge=MIN_SERVICES, le=MAX_SERVICES)
    """The size of a generated application. By default it grows with the level."""
    manifests: tuple[Path, ...] | None = None
    """Files or folders that hold your own application. What they allow is the intent."""

    @field_validator("manifests", mode="before")
    @classmethod
    def _one_or_more_paths(cls, value: object) -> object:
        """Turn a single path into a list, and refuse an empty list or path."""
        paths = [value] if isinstance(value, str | os.PathLike) else value
        if value is not None and not (isinstance(paths, list | tuple) and paths and all(paths)):
            raise ValueError("give the path of a file or a folder, or a list of paths")
        return paths

    @model_validator(mode="after")
    def _size_or_manifests(self) -> Self:
        """Refuse a size for an application that is given."""
        if self.manifests and self.services:
            raise ValueError("the option manifests cannot be given with services: the manifests are the application")
        return self


class K8sOptions(ApplicationOptions):
    """The options of `K8sPolicy-v0`, which has a built-in application too."""

    app: Literal["generated", "boutique"] = "generated"

    @model_validator(mode="after")
    def _one_application(self) -> Self:
        """Refuse options that describe the application in two ways that disagree."""
        if self.manifests and self.app != "generated":
            raise ValueError("the option manifests cannot be given with app: the manifests are the application")
        if self.app == "boutique" and self.services not in (None, BOUTIQUE_SIZE):
            raise ValueError(f"app='boutique' has {BOUTIQUE_SIZE} services, so services={self.services} is impossible")
        return self
