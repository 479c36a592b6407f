"""Generates the files that people upload. Each library is imported on first use."""

import io
import zipfile
from datetime import date


def save_to_bytes(save):
    save(file := io.BytesIO())
    return file.getvalue()


def build_image(image_format, size=(8, 8), mode="RGB", color="red", **options):
    import pillow_heif
    from PIL import Image

    pillow_heif.register_heif_opener()
    return save_to_bytes(lambda file: Image.new(mode, size, color).save(file, image_format, **options))


def build_workbook(rows, customize=lambda workbook: None):
    import openpyxl

    workbook = openpyxl.Workbook()
    workbook.active.title = "Sales"
    for row in rows:
        workbook.active.append(row)
    customize(workbook)
    return save_to_bytes(workbook.save)


def build_xls(rows):
    import xlwt

    workbook = xlwt.Workbook()
    sheet, date_style = workbook.add_sheet("Sales"), xlwt.easyxf(num_format_str="dd/mm/yy")
    for row_index, row in enumerate(rows):
        for column_index, value in enumerate(row):
            sheet.write(
                row_index, column_index, value, date_style if isinstance(value, date) else xlwt.XFStyle()
            )
    return save_to_bytes(workbook.save)


def build_opendocument(kind, body):
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    content = f"<office:body><office:{kind}>{body}</office:{kind}></office:body>"
    return build_zip(
        {
            "mimetype": f"application/vnd.oasis.opendocument.{kind}",
            "META-INF/manifest.xml": "<manifest/>",
            "content.xml": f"<office:document-content {namespaces}>{content}</office:document-content>",
        }
    )


def build_docx(text):
    import docx

    document = docx.Document()
    document.add_paragraph(text)
    return save_to_bytes(document.save)


def build_pptx(title):
    import pptx

    presentation = pptx.Presentation()
    presentation.slides.add_slide(presentation.slide_layouts[0]).shapes.title.text = title
    return save_to_bytes(presentation.save)


def build_zip(contents_by_name):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents_by_name.items():
            archive.writestr(name, content)
    return file.getvalue()


def build_pdf(*pages, password=None, padding_bytes=0):
    from pypdf import PdfWriter
    from pypdf.generic import ContentStream, DictionaryObject, NameObject

    def build_dictionary(**pairs):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in pairs.items()})

    writer = PdfWriter()
    writer.add_metadata({"/Title": "Almanac"})
    font = build_dictionary(
        Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica")
    )
    for text in pages:
        page, content = writer.add_blank_page(200, 200), ContentStream(None, None)
        content.set_data(f"BT /F 12 Tf 10 100 Td ({text}) Tj ET".encode())
        page.update(build_dictionary(Resources=build_dictionary(Font=build_dictionary(F=font))))
        page.replace_contents(content)
    if padding_bytes:
        writer.add_attachment("padding", bytes(padding_bytes))
    if password is not None:
        writer.encrypt(password, "owner")
    return save_to_bytes(writer.write)
