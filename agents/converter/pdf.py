"""A PDF's text, and its pages as images."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

from agents.converter.images import MAX_IMAGE_PIXELS_PER_SIDE, encode_image
from agents.converter.protocol import PASSWORD_CAUSE, ConversionError, Output


def iter_pdf_text(content: bytes) -> Iterator[str]:
    document = _open_pdf(content)
    yield f"[A PDF. Pages: {len(document):,}. To see one as an image, append /<page number> to this path.]\n"
    if document.get_formtype():
        yield "[It has a form. The values in its fields appear only in the images.]\n"
    for page_number, page in enumerate(document, 1):
        with closing(page):
            text = page.get_textpage().get_text_bounded().strip()
        yield f"[Page {page_number}]\n{text}\n" if text else f"[Page {page_number} has no text: a scan?]\n"


def render_pdf_page(content: bytes, page_name: str) -> Output:
    document = _open_pdf(content)
    if not (page_name.isdecimal() and 1 <= int(page_name) <= len(document)):
        raise ConversionError(f"the PDF's pages are 1 to {len(document)}")
    document.init_forms()  # or the values in a form's fields are not drawn
    page = document[int(page_name) - 1]
    scale = (MAX_IMAGE_PIXELS_PER_SIDE - 1) / max(page.get_size())  # the size is rounded up
    return encode_image(page.render(scale=scale).to_pil())


def _open_pdf(content: bytes) -> Any:
    import pypdfium2

    try:
        return pypdfium2.PdfDocument(content)
    except pypdfium2.PdfiumError as error:
        if error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD:
            raise ConversionError(PASSWORD_CAUSE) from None
        raise
