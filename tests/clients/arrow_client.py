"""Tables from pyarrow, pandas and Polars mean what their files would."""

import ctypes
import datetime as dt
import tempfile
import unittest
from decimal import Decimal
from pathlib import Path

from common import BUILD, need

np, pa, pd, pl = map(need, ("numpy", "pyarrow", "pandas", "polars"))
kiln = ctypes.CDLL(BUILD / "client_towns.so")
kiln.kiln_data_create.restype = ctypes.c_void_p
kiln.kiln_error.restype = ctypes.c_char_p
unwrap = ctypes.pythonapi.PyCapsule_GetPointer
unwrap.restype, unwrap.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]


def check(status):
    if status:
        raise ValueError(kiln.kiln_error().decode())


class Data:
    def __init__(self, table=None):
        self.set = ctypes.c_void_p(kiln.kiln_data_create())
        if isinstance(table, pa.RecordBatch | pa.StructArray):
            capsules = table.__arrow_c_array__()
            pointers = map(unwrap, capsules, (b"arrow_schema", b"arrow_array"))
            check(kiln.kiln_data_add_arrow(self.set, None, *map(ctypes.c_void_p, pointers)))
        elif table is not None:
            capsule = table.__arrow_c_stream__()
            stream = ctypes.c_void_p(unwrap(capsule, b"arrow_array_stream"))
            check(kiln.kiln_data_add_arrow_stream(self.set, None, stream))

    def __del__(self):
        kiln.kiln_data_destroy(self.set)

    def numbers(self, name):
        values = np.zeros(max(kiln.kiln_data_size(self.set, name.encode(), 0), 0))
        pointer, count = values.ctypes.data_as(ctypes.c_void_p), ctypes.c_int64(len(values))
        check(kiln.numbers(self.set, name.encode(), pointer, count))
        return values

    def summary(self, *flags):
        with tempfile.TemporaryDirectory() as folder:
            words = ["towns", "svi", "--steps", "20", "--draws", "20", "--device", "reference"]
            words = [word.encode() for word in (*words, "--quiet", "--out", folder, *flags)]
            check(kiln.run(len(words), (ctypes.c_char_p * len(words))(*words), self.set))
            return Path(folder, "summary.csv").read_text(encoding="utf-8")


def fit_of_file(frame):
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        frame.to_csv(file.name, index=False)
        return Data().summary("--data", file.name)


class Client(unittest.TestCase):
    def reads(self, column, expected, name="x"):
        table = pa.table({"x": column})
        cut = pa.concat_tables([table.slice(0, 1), table.slice(1, 0), table.slice(1)])
        inner = pa.StructArray.from_arrays([table["x"].combine_chunks().slice(1)], ["x"])
        for source, first in ((table, 0), (cut, 0), (table.slice(1), 1), (inner.slice(1), 2)):
            np.testing.assert_allclose(Data(source).numbers(name), expected[first:], rtol=1e-15)

    def test_every_library_fits_as_the_file_does(self):
        towns = ["Oslo", "Tromsø", "007", "=1+1", "a name too long to lie in its view"] * 4
        frame = pd.DataFrame({"town": towns, "y": np.arange(20) / 8})
        expected = fit_of_file(frame)
        self.assertIn("a[Tromsø]", expected)
        table, polars = pa.table(frame), pl.DataFrame({"town": towns, "y": frame["y"].to_numpy()})
        halves = [pa.table(frame[rows].astype({"town": "category"})) for rows in np.s_[:3, 3:]]
        sources = [table, table.to_batches()[0], frame, polars, pa.concat_tables(halves)]
        sources += [polars.cast({"town": pl.Categorical})]
        sources += [polars.cast({"town": pl.Enum([*towns[:5], "unused"])})]
        sources += [pa.table({"town": pa.array(towns, pa.string()), "y": frame["y"]})]
        for source in sources:
            self.assertEqual(Data(source).summary(), expected)

    def test_ids_and_dates_are_labels(self):
        for towns in (
            np.array([2**64 - 1, 2**64 - 2], "u8"),
            pd.date_range("2024-01-31", periods=2),
        ):
            frame = pd.DataFrame({"town": towns, "y": [0.0, 1.0]})
            self.assertEqual(Data(frame).summary(), fit_of_file(frame))

    def test_numbers(self):
        types = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
        for name in [*types, "float16", "float32", "float64"]:
            values = np.array([1, 2, -3 if name[0] != "u" else 200, *range(9)], name)
            self.reads(pa.array(values), values)
            self.reads(pa.array(values, mask=values == 7), np.where(values == 7, np.nan, values))
        self.reads(pa.array([True, False, None, True] * 3), [1, 0, np.nan, 1] * 3)
        self.reads(pa.nulls(3), [np.nan] * 3)
        self.reads(pa.array([0.5, None, 2.5, 0.5]).dictionary_encode(), [0.5, np.nan, 2.5, 0.5])
        for kind in (pa.decimal32, pa.decimal128):
            cents = pa.array([Decimal("12.5"), None, Decimal("-0.07")], kind(8, 2))
            self.reads(cents, [12.5, np.nan, -0.07])

    def test_dates_and_times(self):
        days = [dt.date(1969, 12, 31), None, dt.date(2024, 2, 29)]
        for kind in (pa.date32(), pa.date64()):
            self.reads(pa.array(days, kind), [-1, np.nan, 19782])
        times = [dt.datetime(2024, 2, 29, 18), None, dt.datetime(1969, 12, 31, 23, 59, 59, 250000)]
        for kind in (pa.timestamp("ms"), pa.timestamp("us", "UTC"), pa.timestamp("ns")):
            self.reads(pa.array(times, kind), [19782.75, np.nan, -0.75 / 86400])
            self.reads(pa.array(times, kind), [18, np.nan, 23], "hour(x)")
        local = Data(pa.table({"x": pa.array(times[:1], pa.timestamp("s", "Europe/Oslo"))}))
        self.assertEqual(local.numbers("x")[0], 19782.75)
        self.assertRaisesRegex(ValueError, "time zone", local.numbers, "hour(x)")

    def test_plain_numbers_are_borrowed_until_the_set_goes(self):
        before = pa.total_allocated_bytes()
        table = pa.table({"x": [1.0, 2.0]})
        address, data = table["x"].chunk(0).buffers()[1].address, Data(table)
        del table
        self.assertGreater(pa.total_allocated_bytes(), before)
        ctypes.c_double.from_address(address).value = 5
        self.assertEqual(list(data.numbers("x")), [5, 2])
        del data
        self.assertEqual(pa.total_allocated_bytes(), before)

    def test_errors_name_their_cause(self):
        data = Data(pl.DataFrame({"town": ["a", None], "y": [1.0, 2.0], "z": [[1], [2]]}))
        self.assertRaisesRegex(ValueError, "row 1, column 'town'.*missing", data.summary)
        self.assertRaisesRegex(ValueError, "'z' has Arrow's type", data.numbers, "z")
        self.assertRaisesRegex(ValueError, "put it in a table", Data, pl.Series([1.0]))

        def failing():
            yield pa.record_batch({"x": [1]})
            raise OSError("the source went away")

        reader = pa.RecordBatchReader.from_batches(pa.schema({"x": pa.int64()}), failing())
        self.assertRaisesRegex(ValueError, "the source went away", Data, reader)


unittest.main()
