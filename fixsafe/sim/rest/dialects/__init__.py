"""One file for each venue's paths, shapes and codes."""

from fixsafe.sim.rest.api import RestApi
from fixsafe.sim.rest.dialects import alpaca, binance, bybit, coinbase, hyperliquid, kraken, okx

DIALECTS: dict[str, type[RestApi]] = {
    "alpaca": alpaca.AlpacaApi,
    "binance-spot": binance.BinanceSpotApi,
    "binance-usdm": binance.BinanceUsdmApi,
    "bybit": bybit.BybitApi,
    "coinbase-advanced": coinbase.CoinbaseApi,
    "hyperliquid": hyperliquid.HyperliquidApi,
    "kraken-spot": kraken.KrakenApi,
    "okx": okx.OkxApi,
}
NAMES = tuple(DIALECTS)
