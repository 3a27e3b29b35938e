"""Files from the Hugging Face Hub: the only network access, and only when asked for."""

import os
import re
from pathlib import Path

from dehaze_cli.errors import CheckpointError

HUB_PREFIX = "hf://"


def download(address: str) -> Path:
    """The cached copy of `hf://owner/repo/file[@revision]`, fetched if need be."""
    found = re.fullmatch(r"hf://([^/@]+/[^/@]+)/([^@]+)(?:@(.+))?", address)
    if not found:
        raise CheckpointError(f"{address} should look like hf://owner/repo/file[@revision].")
    repo, file, revision = found.groups()

    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import huggingface_hub as hub

    try:
        # A download retries for half a minute when offline; this one request fails at once.
        hub.get_hf_file_metadata(hub.hf_hub_url(repo, file, revision=revision), timeout=5)
        return Path(hub.hf_hub_download(repo, file, revision=revision))
    except Exception as error:  # Its HTTP client's errors share no narrower base with its own.
        cached = (
            hub.try_to_load_from_cache(repo, file, revision=revision)
            if not isinstance(error, ValueError)
            else None
        )
        if isinstance(cached, str):
            return Path(cached)
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise CheckpointError(
            f"{address} is not cached and can't be fetched from the Hub: {reason}"
        ) from error
