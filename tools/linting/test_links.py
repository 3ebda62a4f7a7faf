from links import anchors_of, has_no_dead_link

# Written out, these pages' names would be dead links of this very file.
DOCS = "docs"
PAGE = """\
# The `shoal run` command, and [its](other.md) flags
## Limits
```sh
# A comment
cat [not](a-link.md)
```
## Limits
"""


def test_anchors_are_those_of_github():
    assert anchors_of(PAGE) == {"the-shoal-run-command-and-its-flags", "limits", "limits-1"}


def test_each_dead_link_is_named_and_no_other(tmp_path, capsys):
    texts = {
        f"{DOCS}/page.md": PAGE,
        f"{DOCS}/other.md": (
            "# Top\n[a](page.md#limits-1), [b](#top), [c](../a.cc), `x[0](y)`, [d](https://a.b/c)\n"
            "[e](page.md#a-comment) and [text that\nwraps](#bottom)\n"
            '![plot](plot.svg) <img src="logo.png">\n[label]: gone.md\n'
        ),
        "a.cc": (
            f"// See {DOCS}/page.md#limits, {DOCS}/page.md, and https://a.b/{DOCS}/theirs.md.\n"
            f'Fail("see {DOCS}/old.md or {DOCS}/page.md#old");\n'
        ),
    }
    (tmp_path / DOCS).mkdir()
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    assert has_no_dead_link([f"{DOCS}/page.md"], tmp_path)
    assert not has_no_dead_link(list(texts), tmp_path)
    assert [line.split()[1:3] for line in capsys.readouterr().out.splitlines()] == [
        ["a.cc:2:", f"{DOCS}/old.md"],
        ["a.cc:2:", f"{DOCS}/page.md#old"],
        [f"{DOCS}/other.md:3:", "page.md#a-comment"],
        [f"{DOCS}/other.md:4:", "#bottom"],
        [f"{DOCS}/other.md:5:", "logo.png"],
        [f"{DOCS}/other.md:5:", "plot.svg"],
        [f"{DOCS}/other.md:6:", "gone.md"],
    ]
