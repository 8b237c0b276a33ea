from corpus_assets.reports.funnel import funnel_table


def test_the_funnel_follows_the_order_in_which_rows_are_dropped(space):
    space.write("in/a.jsonl", ["a", "a", "", {"text": None}, "b", "c", "d", "e"])
    space.configure({"train": {"files": "in/*", "dedup": True, "max_documents": 2}})
    rows = funnel_table(space.build().manifest["splits"]["train"]).rows
    assert [row[1:] for row in rows] == [
        ["", "8", "100.00%"],
        ["1", "7", "87.50%"],
        ["1", "6", "75.00%"],
        ["1", "5", "62.50%"],
        ["3", "2", "25.00%"],
        ["", "2", "25.00%"],
    ]
    assert ["null" in rows[1][0], "duplicate" in rows[3][0], rows[-1][0]] == [True, True, "Kept, with 4 tokens"]
    assert 'style="width: 62.50%"' in (space.latest / "report.html").read_text()
