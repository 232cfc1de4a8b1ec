"""What a visitor does on many pages."""

from pathlib import Path

PENGUINS = Path(__file__).parents[2] / "docs/examples/penguins.csv"
ENDLESS = {"epochs": 5_000_000, "threads": 1, "members": 1, "patience": 0}


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def choose_file(page, name, text):
    page.get_by_label("A table to upload").set_input_files(
        {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
    )


def drop_file(page, name, text):
    carry = (
        "([name, text]) => { const d = new DataTransfer(); d.items.add(new File([text], name)); return d }"
    )
    page.dispatch_event(".drop", "drop", {"dataTransfer": page.evaluate_handle(carry, [name, text])})


def wait_for_curve(page, beyond=0):
    """The last epoch that Plotly has drawn, once it is past `beyond`."""
    last = "document.getElementById('loss')?.data?.[0].x.at(-1)"
    return page.wait_for_function(f"beyond => {last} > beyond && {last}", arg=beyond).json_value()


def ignore_status(console, status):
    """Drop the console errors that the browser logs for responses with this status."""
    console[:] = [line for line in console if f"responded with a status of {status}" not in line]
