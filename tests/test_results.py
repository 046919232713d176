from strandwise.errors import TooLargeError
from strandwise.results import Results, skip_oversized_record


def test_close_ends_the_stream_and_its_source():
    events = []

    def generate_batches():
        try:
            yield from ([1, 2], [3])
        finally:
            events.append("closed")

    with Results.from_batches(int, generate_batches()) as results:
        assert next(results) == 1
    assert (events, list(results)) == (["closed"], [])


def test_skipped_records_belong_to_the_stream_that_skipped_them(caplog):
    def generate_items(name):
        yield 1
        skip_oversized_record(TooLargeError("needs 9 TB"), name)
        yield 2

    first, second = Results(int, generate_items("a")), Results(int, generate_items("b"))
    assert list(zip(first, second, strict=True)) == [(1, 1), (2, 2)]
    assert [str(error) for error in first.skipped] == ["a: needs 9 TB"]
    assert [str(error) for error in second.skipped] == ["b: needs 9 TB"]
    assert "a: needs 9 TB" in caplog.text
