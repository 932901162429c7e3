"""What the doctor checks of Materials."""

from collections.abc import Iterator

from hardbank.shared.config.settings import HardbankSection
from hardbank.shared.maintenance.checks import Subject, of_folder
from hardbank.v1.ops_pb2 import Check


def examine(config: HardbankSection) -> Iterator[Check]:
    from hardbank.services.materials.encoder import Encoder, is_downloaded

    if config.media_folder:
        yield of_folder("media_folder", config.media_folder, "media_folder")
    subject = Subject("models", "embeddings")
    if config.embedding_model:
        remedy = "Correct embedding_model, or unset it to have the model downloaded."
    elif is_downloaded():
        remedy = "Delete the model from Hugging Face's cache, to have it downloaded again."
    else:
        yield subject.warning(
            "the embedding model is not here yet. The first search downloads its 23 MB from huggingface.co",
            "Nothing, if this machine can reach that. Otherwise set embedding_model to a folder with a copy.",
        )
        return
    yield subject.trying(lambda: Encoder.load(config.embedding_model).encode("check"), "the model works", remedy)
