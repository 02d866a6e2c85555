"""Downloading a checkpoint from Hugging Face, with the user's own token and cache."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import huggingface_hub
from huggingface_hub import errors

from whisper_ane.common.control import Control
from whisper_ane.common.errors import Keyword, ModelError
from whisper_ane.common.files import writing
from whisper_ane.common.hub import download
from whisper_ane.generator.sources import Source


class Repository:
    """Files are fetched as readers ask for them, so only one copy of the weights comes down."""

    def __init__(self, source: Source, control: Control) -> None:
        self._source, self._control = source, control
        with self._explained():
            try:
                self.names = huggingface_hub.list_repo_files(
                    source.location, revision=source.revision
                )
            except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError):
                raise
            except Exception as error:
                self.names = self._cached_names(error)

    def _cached_names(self, unreachable: Exception) -> list[str]:
        for known in ("config.json", "adapter_config.json"):
            with suppress(Exception):
                path = huggingface_hub.hf_hub_download(
                    self._source.location,
                    known,
                    revision=self._source.revision,
                    local_files_only=True,
                )
                return [file.name for file in Path(path).parent.iterdir()]
        raise unreachable

    def path(self, name: str) -> Path:
        with self._explained():
            return download(self._source.location, name, self._source.revision, self._control)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        name = self._source.location
        try:
            yield
        except errors.GatedRepoError:
            raise ModelError(
                f"{name} is gated. Accept its terms at https://huggingface.co/{name}, then run "
                "`hf auth login` or set HF_TOKEN."
            ) from None
        except errors.RevisionNotFoundError:
            revision = json.dumps(self._source.revision)
            message = "%s has no revision %s. Check %s."
            raise ModelError(message, name, revision, Keyword("revision")) from None
        except Exception as error:
            status = getattr(getattr(error, "response", None), "status_code", None)
            if status in (401, 403, 404):
                raise ModelError(
                    f"Hugging Face has no model {name} that you may read. Check the spelling; for "
                    "a private model, run `hf auth login` or set HF_TOKEN."
                ) from None
            if (
                isinstance(error, OSError)
                and error.errno
                and not isinstance(error, ConnectionError)
            ):
                with writing("the Hugging Face cache"):
                    raise
            reason = (str(error).strip().splitlines() or [type(error).__name__])[0]
            raise ModelError(
                f"Cannot download {name}: {reason.rstrip('.')}. Check the network, then try again."
            ) from None
