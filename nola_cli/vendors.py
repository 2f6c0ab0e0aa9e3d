"""The vendors that `--model` and `--provider` can name."""

from typing import TYPE_CHECKING

from nola_core.errors import NolaError

if TYPE_CHECKING:
    from nola_core.models.protocol import Model

SUGGESTED = {
    "openai": "gpt-6.2-sol",
    "anthropic": "claude-sonnet-5-6",
    "google": "gemini-4-hydrogen",
    "ollama": "llama3.2",
    "bedrock": "anthropic.claude-sonnet-5-6",
    "vertex": "gemini-4-hydrogen",
    "azure": "gpt-6.2-sol",
}
NEEDS = {
    "openai": "OPENAI_API_KEY",
    "anthropic": "ANTHROPIC_API_KEY",
    "google": "GOOGLE_API_KEY",
    "bedrock": "AWS_REGION",
    "vertex": "GOOGLE_CLOUD_PROJECT",
    "azure": "AZURE_OPENAI_ENDPOINT",
}
"""The variable that each vendor cannot do without."""
CLOUD_CREDENTIALS = {
    "bedrock": "AWS_BEARER_TOKEN_BEDROCK, or your AWS credentials",
    "vertex": "your Google Cloud credentials",
    "azure": "AZURE_OPENAI_API_KEY, or your Azure credentials",
}
"""What else each cloud needs. To sign in with a cloud's own credentials takes the extra of the same name."""


def split_model(spec: str) -> tuple[str, str]:
    """The two halves of VENDOR:NAME. The name may hold colons, as Ollama's do."""
    vendor, _, name = (part.strip() for part in spec.partition(":"))
    vendor = vendor.lower()
    if vendor in SUGGESTED and name:
        return vendor, name
    example = vendor if vendor in SUGGESTED else "openai"
    raise NolaError(
        "NOLA3004",
        f"`{spec}` names no {'model' if vendor in SUGGESTED else 'known vendor'}",
        hint=f"write VENDOR:NAME, such as {example}:{SUGGESTED[example]}; the vendors are {', '.join(SUGGESTED)}",
    )


def make_model(spec: str) -> "Model":
    import nola_providers

    vendor, name = split_model(spec)
    model: Model = getattr(nola_providers, vendor)(name)
    return model
