"""Has other programs save one small table in tests/io/saved, for test_saved_files.c.

It needs pandas, openpyxl, R with jsonlite, and LibreOffice Calc.
"""

import csv
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import pandas as pd

SAVED = Path(__file__).parent / "saved"
CLEAN = """county,basement,log_radon,homes
Cedar,1,1.513,1200
"Föhre, l’Œuf",0,-0.25,7
"The ""Big"" Elm",1,NA,100000
Cedar,0,0.00001,35
St. Louis; east,1,1234.5,0
"""

R_SCRIPT = """
t <- read.csv("clean.csv", encoding = "UTF-8")
t$basement <- t$basement == 1
write.csv(t, "r-csv.csv")
write.csv(t, "r-empty-na.csv", row.names = FALSE, na = "", fileEncoding = "UTF-16LE")
write.csv2(t, "r-csv2.csv", fileEncoding = "CP1252")
write.table(t, "r-table.tsv", sep = "\\t", qmethod = "double")
write.table(t, "r-unquoted.tsv", sep = "\\t", quote = FALSE, dec = ",")
write.csv(t, gzfile("r-gzip.csv.gz"))
jsonlite::write_json(as.list(t), "r-jsonlite.json", digits = NA, pretty = TRUE)
"""


def save_with_pandas(table):
    ways = {
        "default.csv": {},
        "excel.csv": {"index": False, "encoding": "utf-8-sig", "lineterminator": "\r\n"},
        "german.csv": {"sep": ";", "decimal": ",", "encoding": "cp1252"},
        "quoted-commas.csv": {"decimal": ",", "index": False},
        "utf16.tsv": {"sep": "\t", "encoding": "utf-16", "na_rep": "N/A"},
        "all-quoted.csv": {"quoting": csv.QUOTE_ALL, "na_rep": "NULL"},
        "exponents.csv": {"float_format": "%.18e"},
        "bars.txt": {"sep": "|"},
        "gzip.csv.gz": {"compression": {"method": "gzip", "mtime": 0}},
    }
    for name, options in ways.items():
        table.to_csv(SAVED / f"pandas-{name}", **options)


def save_with_python(table):
    columns = table.to_dict("list")
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    ways = {
        "excel.csv": ("", {}),
        "tabs.tsv": ("", {"dialect": "excel-tab"}),
        "unix.csv": ("", {"dialect": "unix"}),
        "nonnumeric.csv": ("", {"quoting": csv.QUOTE_NONNUMERIC}),
        "windows.csv": ("\r\n", {}),
    }
    for name, (newline, options) in ways.items():
        with open(SAVED / f"python-{name}", "w", newline=newline, encoding="utf-8") as file:
            csv.writer(file, **options).writerows(rows)
    (SAVED / "python-dump.json").write_text(json.dumps(columns))
    indented = json.dumps(columns, indent=2, ensure_ascii=False)
    (SAVED / "python-indented.json").write_text(indented, encoding="utf-16")


def save_with_libreoffice(table, folder):
    book = folder / "book.xlsx"
    with pd.ExcelWriter(book) as writer:
        table.rename(columns=str.title).to_excel(writer, index=False, startrow=3)
        writer.sheets["Sheet1"]["A1"] = "Radon, by county"
        writer.sheets["Sheet1"]["A2"] = "Year"
        writer.sheets["Sheet1"]["B2"] = 1987
    # The delimiter, the quote, the encoding, and whether all text is quoted.
    ways = {
        "default.csv": "44,34,76",
        "windows.csv": "59,34,1",
        "unicode.txt": "9,34,65535",
        "quoted.csv": "44,34,76,1,,0,true",
    }
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    for name, options in ways.items():
        kind = f"csv:Text - txt - csv (StarCalc):{options}"
        command = ["soffice", profile, "--headless", "--convert-to", kind, book]
        subprocess.run(command, cwd=folder, check=True)
        shutil.move(folder / "book.csv", SAVED / f"libreoffice-{name}")


def main():
    (SAVED / "clean.csv").write_text(CLEAN, encoding="utf-8")
    table = pd.read_csv(SAVED / "clean.csv").astype({"basement": bool})
    save_with_pandas(table)
    save_with_python(table)
    subprocess.run(["Rscript", "-"], input=R_SCRIPT, text=True, cwd=SAVED, check=True)
    with tempfile.TemporaryDirectory() as folder:
        save_with_libreoffice(table, Path(folder))


if __name__ == "__main__":
    main()
