"""One cell whose values count its rows, so that a reordering of its times shows."""


def table(times, header="time"):
    return f"id;{header};value\n" + "".join(f"a;{time};{i}\n" for i, time in enumerate(times))


def in_file_order(data, hours):
    assert data.times.tolist() == hours
    assert data.numbers("value").tolist() == list(range(len(hours)))
