"""Files as they are saved, read as trades and as holdings."""

import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from openpyxl import Workbook

from fixsafe.books import sheets
from fixsafe.books.holdings import read_holdings
from fixsafe.books.importing import with_keys
from fixsafe.books.tables import Conventions
from fixsafe.books.trades import read_trades
from fixsafe.errors import InvalidRequest, TooLarge

HEADER = "ExecID,Symbol,Side,Qty,Price,Time\n"
CLEAN = (
    f"{HEADER}E1,AAPL,buy,1000,187.25,2030-01-31 14:30:00\n"
    "E2,MSFT,sell,5,1410.5,2030-01-31 15:00:07\n"
)
TRADES = [
    ("E1", "AAPL", "buy", 1000, Decimal("187.25"), datetime(2030, 1, 31, 14, 30, tzinfo=UTC)),
    ("E2", "MSFT", "sell", 5, Decimal("1410.5"), datetime(2030, 1, 31, 15, 0, 7, tzinfo=UTC)),
]
HOLDINGS = [{"symbol": "AAPL", "set": 1000}, {"symbol": "MSFT", "set": -50}]


@pytest.fixture
def saved(tmp_path):
    def save(content, encoding="utf-8"):
        path = tmp_path / "file"
        if isinstance(content, dict):
            book = Workbook()
            for name, rows in content.items():
                sheet = book.create_sheet(name)
                for row in rows:
                    sheet.append(row)
            book.save(path)
        else:
            path.write_bytes(content.encode(encoding))
        return path

    return save


def trades(path, **given):
    fills = read_trades(path, Conventions(**given), None, frozenset()).fills
    return [
        (one.exec_id, one.symbol, one.side, one.qty, one.price, datetime.fromtimestamp(one.at, UTC))
        for one in fills
    ]


def holdings(path, **given):
    return read_holdings(path, Conventions(**given))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_encodings(saved, encoding):
    assert trades(saved(f"Société Générale, exécutions\r\n{CLEAN}", encoding)) == TRADES


@pytest.mark.parametrize(
    "text",
    [
        f"Trades,31 January\nAccount,U1\n\n{CLEAN}\nTotal,,,1005,,\nErrors excepted, as ever.\n",
        f"{CLEAN},,,1005,,\n",
        f"{CLEAN}{HEADER}",
        f"{CLEAN}Subtotal,MSFT,,5,,\nGenerated,2030-02-01\n",
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "\t").replace("buy", "BOT").replace("sell", "Sold Short"),
        "sep=;\nEXEC ID;TICKER;B/S;QUANTITY;PRICE (EUR);DATE;TIME\n"
        "E1;AAPL;B;1.000;187,25;31.01.2030;14:30\nE2;MSFT;S;5;1.410,50 €;31.01.2030;15:00:07\n",
        'Trade ID,Symbol,Shares,Price,Date/Time\n="E1",AAPL,"1,000",$187.25,1/31/30 2:30 PM\n'
        '\'E2,MSFT,(5),"$1,410.50","Jan 31, 2030 10:00:07 -05:00"\n',
        f"{HEADER}E1,AAPL,1,1E+3,187.25,20300131;143000\nE2,MSFT,2,-5,1 410.5,1896102007000\n",
        "ExecID,Symbol,Side,Qty,Price,Time,Status\n"
        + "".join(f"{line},Filled\n" for line in CLEAN.splitlines()[1:])
        + "E3,IBM,buy,1,2,2030-01-31,Filled\nE3,IBM,buy,1,2,2030-01-31,Busted\n",
    ],
)
def test_a_trade_file_reads_as_the_clean_one(saved, text):
    assert trades(saved(text)) == TRADES


@pytest.mark.parametrize("symbol", ["TOTAL", "TOTAL.PA", "SUM"])
@pytest.mark.parametrize(
    "text",
    [
        "ExecID,Symbol,Side,Qty,Price\nE1,{},B,10,50\n,TOTAL,B,10,50\n",
        "Symbol,Side,Qty,Price\n{},B,10,50\nTOTAL,,10,50\n",
        "Name,Symbol,Qty,Price,Date\nTotal SE,{},10,50,2030-01-31\nTotal,,10,50,\n",
    ],
)
def test_a_trade_in_a_symbol_that_reads_as_a_total(saved, text, symbol):
    path = saved(text.format(symbol))
    assert [one[1:5] for one in trades(path)] == [(symbol, "buy", 10, 50)]
    notes = read_trades(path, Conventions(), None, frozenset()).notes
    assert "Rows that are no trade: 1, from row 3." in notes


@pytest.mark.parametrize(
    "row",
    [
        "SubTotal,,AAPL,,10,",
        "SubTotal,,AAPL,2030-01-31,10,50",
        "Total,,AAPL,,10,",
        "Total,,,,,",
        "Data,ClosedLot,AAPL,2029-01-31,10,40",
        "Data,SYMBOL_SUMMARY,AAPL,2030-01-31,10,50",
    ],
)
def test_a_statements_sums_and_lots_are_no_trades(saved, row):
    text = "Trades,Header,DataDiscriminator,Symbol,Date/Time,Quantity,T. Price\n"
    text += f"Trades,Data,Order,AAPL,2030-01-31,-10,50\nTrades,{row}\n"
    assert [one[1:5] for one in trades(saved(text))] == [("AAPL", "sell", 10, 50)]


def test_a_holding_in_a_symbol_that_reads_as_a_total(saved):
    def read(rows):
        return {
            one["symbol"]: one["set"] for one in holdings(saved(f"Symbol,Qty,Avg Cost\n{rows}"))
        }

    assert read("A,1,\nTOTAL,7,50\nTOTAL,8,\n") == {"A": 1, "TOTAL": 7}
    assert read("TOTAL,7,\nA,1,\n") == {"A": 1, "TOTAL": 7}
    assert read("A,1,\nTOTAL,1,\nB,2,\nTOTAL,2,\nTOTAL,3,\n") == {"A": 1, "B": 2}
    assert read("A,1,4\nB,1,6\nTOTAL,2,5\n") == {"A": 1, "B": 1}
    for rows in ("A,1,\nTOTAL,7,\n", "A,100,5\nTOTAL,100,50\n"):
        with pytest.raises(InvalidRequest, match="row 3: Symbol 'TOTAL' may be a holding or a sum"):
            read(rows)


def test_a_workbook(saved):
    rows = [["Trades"], [], HEADER.strip().split(",")]
    rows += [[*one[:4], float(one[4]), one[5].replace(tzinfo=None)] for one in TRADES]
    assert trades(saved({"Cover": [["Hello"]], "Trades": rows})) == TRADES
    both = saved({"A": rows, "B": rows[:-1]})
    with pytest.raises(InvalidRequest, match="A, B; choose one with --sheet"):
        trades(both)
    assert trades(both, sheet="B") == TRADES[:1]
    rows[3][0] = 203001311430000123
    with pytest.raises(InvalidRequest, match=r"row 4: .* rounded"):
        trades(saved({"Trades": rows}))


@pytest.mark.parametrize(
    ("row", "said", "given", "place", "value"),
    [
        ('E1,A,B,"1,000",5,2030-01-31', "--decimal", {"decimal": "point"}, 3, 1000),
        ('E1,A,B,"1,000",5,2030-01-31', "1000 or 1.000", {"decimal": "comma"}, 3, 1),
        ("E1,A,B,1,5,01/02/2030", "--dates", {"dates": "dmy"}, 5, datetime(2030, 2, 1, tzinfo=UTC)),
        ("2.03E+17,A,B,1,5,2030-01-31", "--column exec_id=", {"columns": {"exec_id": ""}}, 0, None),
        ("E1,A,Dividend,1,5,2030-01-31", "--column side=", {"columns": {"side": ""}}, 2, "buy"),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(saved, row, said, given, place, value):
    path = saved(f"{HEADER}\n{row}\n")
    with pytest.raises(InvalidRequest, match=f"row 3: .*{said}"):
        trades(path)
    assert trades(path, **given)[0][place] == value


def test_a_later_row_shows_the_convention(saved):
    path = saved(f'{HEADER}E1,A,B,"1,000",5,01/02/2030\nE2,A,B,1,5.5,01/13/2030\n')
    assert trades(path)[0][3:] == (1000, 5, datetime(2030, 1, 2, tzinfo=UTC))


def test_a_column_is_named_by_an_option(saved):
    path = saved(CLEAN.replace("Qty", "Shares Done"))
    with pytest.raises(InvalidRequest, match=r"row 1: no column for qty .*--column qty="):
        trades(path)
    assert trades(path, columns={"qty": "shares done"}) == TRADES


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "no header"),
        (f"{HEADER}E1,A,B,1,000,5,2030-01-31\n", "row 2: it has more cells"),
        (f'{HEADER}E1,A,B,1,5,"2030-01-31\nE2,A,B,1,5,2030-01-31\n', "line 2: a quote"),
        (f"{HEADER}E1,A,B,ten,5,2030-01-31\n", "row 2: Qty 'ten' is no number"),
        (f"{HEADER}E1,A,B,1e99,5,2030-01-31\n", "is no number"),
        (f"{HEADER}E1,A,B,1,5,2030-02-31\n", "is no date"),
        (f"{HEADER}E1,A,B,1,5,2030-01-31 25:00\n", "is no date"),
        (f'{HEADER}E1,A,B,1,5.5,\nE2,A,B,1,"5,5",\n', "row 3: .* does not fit"),
        ("Symbol,Qty,Qty,Price\nA,1,2,3\n", "two columns are headed Qty"),
        (HEADER + "x" * 200_000, "a line has over"),
    ],
    ids=range(10),
)
def test_what_is_wrong_is_named(saved, text, said):
    with pytest.raises(InvalidRequest, match=said):
        trades(saved(text))


def test_limits(saved):
    with pytest.raises(TooLarge, match="2,000,000 rows"):
        trades(saved(CLEAN + "bad\n" * sheets.ROWS_MAX))
    with (path := saved(CLEAN * 1000)).open("r+b") as file:
        file.truncate(sheets.BYTES_MAX + 1)
    with pytest.raises(TooLarge, match="1 GiB"):
        trades(path)
    with zipfile.ZipFile(path := saved({"A": [["x"]]}), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet9.xml", b" " * (20 << 20))
    with pytest.raises(TooLarge, match="expands"):
        trades(path)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InvalidRequest, match="damaged"):
        trades(path)


@pytest.mark.parametrize(
    "text",
    [
        "Holdings\n\nSymbol,Quantity\nAAPL,1000\nMSFT,-50\nTotal,950\nPrices are indicative.\n",
        "Ticker;Long;Short\nAAPL;1.000,00;\nMSFT;0;50\n;1000;50\n",
        "symbol,l/s,shares\nAAPL,L,1000\nMSFT,Short,50\nSUM,,1050\n",
        "Name,Symbol,Position\nTotal Market Fund,AAPL,1000\nOther,MSFT,50-\n",
        "Symbol,Quántity,\nAAPL\0,1000,\nMSFT,-50,\n",
        "Symbol,Qty,Lot\nAAPL,400,1\nMSFT,-50,1\nAAPL,600,2\n",
    ],
)
def test_a_holdings_file_reads_as_the_clean_one(saved, text):
    read = holdings(saved(text))
    assert read == HOLDINGS
    keys = [one["key"] for one in with_keys(read, date(2030, 1, 31))]
    clean = holdings(saved("Symbol,Qty\nMSFT,-50\nAAPL,1000\n"))
    assert keys[::-1] == [one["key"] for one in with_keys(clean, date(2030, 1, 31))]
    assert not {*keys} & {one["key"] for one in with_keys(read, date(2030, 2, 1))}


def test_holdings_with_costs_and_contracts(saved):
    path = saved(
        "Account,Symbol,Qty,Avg Cost,Acquired,Expiry,Strike,Put/Call\n"
        "A1,SUM,100,10,2029-01-02,,,\nA1,SUM,300,12,2029-05-02,,0,\nA2,SUM,-2,1.5,,18-Jan-30,20.0,P\n"
    )
    option = {"expiry": "20300118", "strike": 20, "put_or_call": "put"}
    assert holdings(path) == [
        {"symbol": "SUM", "account": "A1", "set": 400, "price": 11.5},
        {"symbol": "SUM", "account": "A2", "set": -2, "price": 1.5, "instrument": option},
    ]


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ("", "0 holdings"),
        ("AAPL,1\nAAPL,2\n", "row 3: AAPL is also in row 2"),
        ("AAPL,1\nMSFT", "row 3: Qty '' is empty"),
        ("AAPL,1\n,7\n", "row 3: Symbol '' is empty"),
        ("AAPL,1\nShort positions\nMSFT,5\n", "row 3: it is no holding"),
    ],
)
def test_holdings_are_whole_or_an_error(saved, rows, said):
    with pytest.raises(InvalidRequest, match=said):
        holdings(saved(f"Symbol,Qty\n{rows}"))


@pytest.mark.parametrize("heading", ["Long/Short Indicator", "LongShortInd", "Long or Short"])
def test_usual_headings_for_the_side_of_a_holding(saved, heading):
    assert holdings(saved(f"Symbol,{heading},Qty\nAAPL,Long,1000\nMSFT,Short,50\n")) == HOLDINGS


@pytest.mark.parametrize("word", ["Short", "S", "SELL"])
def test_a_column_that_is_not_read_never_hides_a_short(saved, word):
    path = saved(f"Symbol,Flag,Qty\nAAPL,L,1000\nMSFT,{word},50\n")
    with pytest.raises(InvalidRequest, match=r'row 3: Flag .* --column side="Flag"'):
        holdings(path)
    assert holdings(path, columns={"side": "Flag"}) == HOLDINGS
    assert holdings(path, columns={"side": ""})[1]["set"] == 50


@pytest.mark.parametrize(("long", "short"), [("1", "-1"), ("+1", "-1")])
def test_a_side_may_be_a_sign(saved, long, short):
    assert holdings(saved(f"Symbol,Side,Qty\nAAPL,{long},1000\nMSFT,{short},50\n")) == HOLDINGS


def test_a_dash_for_a_side_is_not_taken_for_short(saved):
    with pytest.raises(InvalidRequest, match="row 2: Side '-' does not fit"):
        holdings(saved("Symbol,Side,Qty\nAAPL,-,1000\nMSFT,Short,50\n"))


@pytest.mark.parametrize(
    "column", ["Short?,N,Y", "IsShort,FALSE,TRUE", "Short Flag,,X", "Sign,+,-", "Dr/Cr,DR,CR"]
)
def test_a_flag_that_is_not_read_never_hides_a_short(saved, column):
    heading, long, short = column.split(",")
    with pytest.raises(InvalidRequest, match=r"row 3: .* may mean that it is short"):
        holdings(saved(f"Symbol,{heading},Qty\nAAPL,{long},1000\nMSFT,{short},50\n"))


@pytest.mark.parametrize(
    "cash", ["CASH,", "Cash & Cash Investments,--", "SPAXX**,", "Pending Activity,"]
)
def test_a_row_of_cash_is_no_holding(saved, cash):
    assert holdings(saved(f"Symbol,Qty\nAAPL,1000\n{cash}\nMSFT,-50\n")) == HOLDINGS


@pytest.mark.parametrize(
    ("headings", "cells", "fees", "is_noted"),
    [
        ("SEC Fee,Stamp Duty,Fee Currency,Net of Fees", "0.05,9,USD,990", "9.05", False),
        ("SEC Fee,Exchange Fee,Total Charges", "1,2,3", "3", False),
        ("SEC Fee,Fees", "1,3", "3", True),
        ("SEC,TAF,ECN", "1,2,-0.5", "2.5", False),
        ("SEC Fee,FINRA TAF,Other Fees", "1,2,3", "6", False),
    ],
)
def test_fees_in_several_columns(saved, headings, cells, fees, is_noted):
    path = saved(f"Symbol,Side,Qty,Price,{headings}\nAAPL,B,100,10,{cells}\n")
    statement = read_trades(path, Conventions(), None, frozenset())
    assert statement.fills[0].other_fees == Decimal(fees)
    assert any("SEC Fee" in note for note in statement.notes) == is_noted
