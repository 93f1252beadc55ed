"""One file for each venue's paths, shapes and codes."""

from fixsafe.sim.rest.dialect import Dialect
from fixsafe.sim.rest.dialects.alpaca import Alpaca
from fixsafe.sim.rest.dialects.binance_spot import BinanceSpot
from fixsafe.sim.rest.dialects.binance_usdm import BinanceUsdm
from fixsafe.sim.rest.dialects.bybit import Bybit
from fixsafe.sim.rest.dialects.coinbase import Coinbase
from fixsafe.sim.rest.dialects.hyperliquid import Hyperliquid
from fixsafe.sim.rest.dialects.kraken import Kraken
from fixsafe.sim.rest.dialects.okx import Okx

DIALECTS: dict[str, type[Dialect]] = {
    "alpaca": Alpaca,
    "binance-spot": BinanceSpot,
    "binance-usdm": BinanceUsdm,
    "bybit": Bybit,
    "coinbase-advanced": Coinbase,
    "hyperliquid": Hyperliquid,
    "kraken-spot": Kraken,
    "okx": Okx,
}
NAMES = tuple(DIALECTS)
