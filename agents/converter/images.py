"""Makes an image fit every provider's limits."""

import io
from typing import TYPE_CHECKING

from agents.converter.protocol import ConversionError, Output

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_IMAGE_PIXELS_PER_SIDE = 2000  # Anthropic's limit once a request has over 20 images
MAX_IMAGE_BYTES = 3_750_000  # 5 MB in base64
_ACCEPTED_FORMATS = ("PNG", "JPEG", "WEBP")
# Pillow would pass some other formats to external programs.
_DECODED_FORMATS = (*_ACCEPTED_FORMATS, "GIF", "HEIF", "AVIF", "TIFF", "BMP", "ICO")


def convert_image(content: bytes) -> Output:
    import pillow_heif
    from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

    pillow_heif.register_heif_opener()
    try:
        image = Image.open(io.BytesIO(content), formats=_DECODED_FORMATS)
    except Image.DecompressionBombError:
        raise ConversionError("it has too many pixels") from None
    except UnidentifiedImageError:
        raise ConversionError("it is a damaged image, or one in an unsupported format") from None
    is_accepted = (
        image.format in _ACCEPTED_FORMATS
        and len(content) <= MAX_IMAGE_BYTES
        and max(image.size) <= MAX_IMAGE_PIXELS_PER_SIDE
        and image.getexif().get(ExifTags.Base.Orientation, 1) == 1
    )
    if is_accepted:
        image.load()  # raises if it is damaged
        return Output(Image.MIME[str(image.format)], [content])
    image.thumbnail((MAX_IMAGE_PIXELS_PER_SIDE, MAX_IMAGE_PIXELS_PER_SIDE))
    return encode_image(ImageOps.exif_transpose(image))


def encode_image(image: Image) -> Output:
    """Return a JPEG, with white where `image` is transparent."""
    import PIL.Image

    if image.mode.startswith("I;16"):
        image = image.point(lambda value: value / 256)  # `convert` would clip the values to 255
    background = PIL.Image.new("RGBA", image.size, "white")
    output = io.BytesIO()
    PIL.Image.alpha_composite(background, image.convert("RGBA")).convert("RGB").save(
        output, "JPEG", quality=85
    )
    return Output("image/jpeg", [output.getvalue()])
