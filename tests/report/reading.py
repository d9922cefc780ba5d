"""Read a report back."""

import html
import re


def text_of(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", "", markup)).split())


def table_of(page):
    """The cells from text to video, by row and column."""
    table = page[page.index("<table") : page.index("</table>")]
    return {
        name: {column: text_of(cell) for column, cell in re.findall('data-column="(.*?)">(.*?)</td>', cells)}
        for name, cells in re.findall("<td>(.*?) <small>(.*?)</tr>", table, re.DOTALL)
    }
