"""The products that gridrought knows, one entry each, and how a file is matched to one."""

import re
from dataclasses import replace

from gridrought.errors import UnitsError, advice
from gridrought.io.products import corrections, era5
from gridrought.io.products.descriptions import (
    EXTREMES,
    is_grass,
    is_mean_temperature,
    is_temperature,
    unless,
)
from gridrought.io.products.header import Header
from gridrought.io.products.recipes import (
    Product,
    Recipe,
    dew_point_of_humidity,
    dew_point_of_vapour,
    find_input,
    midrange,
    other_quantity,
    soil_layers,
    stored,
    wind_speed,
)

_GRAVITY = 9.80665
_AT_10_M = {"height": 10.0}


def _cf(names: str, *standard_names: str, **options: object) -> Recipe:
    return stored(names, standard_names=standard_names, **options)


_TEMPERATURE = "tmp|temp|temperature|t2m|t_2m"
CF = Product(
    "cf",
    "CF or CMIP",
    {
        "pr": [
            _cf(
                "pr|precip|precipitation|prcp|ppt|pre|prec|prate|tot_prec|rainfall|rain|rr|tp"
                "|precipitation_amount|rainfall_amount|total_precipitation|total_precipitation_sum",
                "precipitation_flux",
                "precipitation_amount",
                "lwe_precipitation_rate",
                "lwe_thickness_of_precipitation_amount",
            )
        ],
        "pet": [
            _cf(
                "pet|evspsblpot|eto|et0",
                "water_potential_evaporation_flux",
                "water_potential_evaporation_amount",
            )
        ],
        # All three air temperatures share one standard name, so it settles nothing.
        "tas": [
            stored("tas|tmean|tavg|tg", accepts=is_mean_temperature),
            stored(_TEMPERATURE, accepts=is_temperature("tas")),
        ],
        "tasmin": [
            stored(EXTREMES["tasmin"]),
            stored(
                f"{_TEMPERATURE}|air_temperature|daily_minimum_temperature",
                accepts=is_temperature("tasmin"),
            ),
        ],
        "tasmax": [
            stored(EXTREMES["tasmax"]),
            stored(
                f"{_TEMPERATURE}|air_temperature|daily_maximum_temperature",
                accepts=is_temperature("tasmax"),
            ),
        ],
        "tdps": [
            _cf("tdps|tdew|d2m", "dew_point_temperature"),
            dew_point_of_humidity("huss", "ps"),
        ],
        "lst": [
            _cf(
                "lst|lst_day_cmg|lst_day_1km",
                "surface_temperature",
                accepts=unless(r"soil|stl\d|\bsea\b|\bair\b"),
            )
        ],
        "sm": [
            _cf("sm", "volume_fraction_of_condensed_water_in_soil"),
            other_quantity("mrsos", factor=0.01, units="m3 m-3", attrs={"depth": "0-10 cm"}),
        ],
        "sm_storage": [_cf("sm_storage|mrso", "mass_content_of_water_in_soil")],
        "ndvi": [_cf("ndvi", "normalized_difference_vegetation_index", default_units="1")],
        "hurs": [stored("hurs|rh|relhum")],
        "sfcWind": [stored("sfcWind|wind_speed"), wind_speed("uas", "vas")],
        "rsds": [_cf("rsds", "surface_downwelling_shortwave_flux_in_air")],
        "sund": [_cf("sund", "duration_of_sunshine")],
        "ps": [_cf("ps", "surface_air_pressure")],
        "orog": [_cf("orog|elevation|elev|hgt|altitude", "surface_altitude")],
    },
    version=r"^(?:source_id|model_id)=(.+)",
)

_T2M = "t2m|2m_temperature"
_ECMWF = {
    "pr": [
        stored(era5.ACCUMULATED["pr"], is_accumulated=True, default_units="m"),
        stored("mtpr|avg_tprate|mean_total_precipitation_rate", is_accumulated=True),
    ],
    "tas": [stored(_T2M, default_units="K", accepts=is_temperature("tas"))],
    "tasmin": [
        stored("mn2t|minimum_2m_temperature_since.*"),
        stored(_T2M, default_units="K", accepts=is_temperature("tasmin")),
        stored(_T2M, needs_hours=True),
    ],
    "tasmax": [
        stored("mx2t|maximum_2m_temperature_since.*"),
        stored(_T2M, default_units="K", accepts=is_temperature("tasmax")),
        stored(_T2M, needs_hours=True),
    ],
    "tdps": [stored("d2m|2m_dewpoint_temperature", default_units="K")],
    "lst": [stored("skt|skin_temperature", default_units="K")],
    "sm": [
        soil_layers(
            {
                bottom: f"swvl{layer}|volumetric_soil_water_layer_{layer}"
                for layer, bottom in enumerate([7, 28, 100], start=1)
            },
            default_units="m3 m-3",
        )
    ],
    "sfcWind": [
        stored("si10|10m_wind_speed", attrs=_AT_10_M),
        wind_speed("u10|10m_u_component_of_wind", "v10|10m_v_component_of_wind", height=10.0),
    ],
    "rsds": [
        stored(era5.ACCUMULATED["rsds"], is_accumulated=True, default_units="J m-2"),
        stored("msdwswrf|avg_sdswrf", is_accumulated=True),
    ],
    "ps": [stored("sp|surface_pressure", default_units="Pa")],
    "orog": [other_quantity("z|geopotential_at_surface", factor=1 / _GRAVITY, units="m")],
}
# ECMWF counts fluxes downward, so evaporation is negative and dew positive.
_EVAPORATION = [
    stored(era5.ACCUMULATED["pet"], factor=-1, is_accumulated=True, default_units="m"),
    stored("mper|avg_pevr|mean_potential_evaporation_rate", factor=-1, is_accumulated=True),
]
_ERA5_LAND = Product(
    "era5-land",
    "ERA5-Land",
    {**_ECMWF, "pet_open_water": _EVAPORATION},
    accumulation="since midnight",
    fault=era5.LAND_FAULT,
    prepare=era5.prepare,
)
_NOAH_LAYERS: dict[float, str] = {
    10: "SoilMoi0_10cm_inst",
    40: "SoilMoi10_40cm_inst",
    100: "SoilMoi40_100cm_inst",
}

# The order matters: products name their parents, so the more particular come first.
_BUILT_IN = [
    Product(
        "terraclimate",
        "TerraClimate",
        {
            "pr": [stored("ppt", default_units="mm")],
            "pet": [stored("pet", default_units="mm")],
            "tas": [midrange("tmin", "tmax", default_units="degC")],
            "tasmin": [stored("tmin", default_units="degC")],
            "tasmax": [stored("tmax", default_units="degC")],
            "tdps": [dew_point_of_vapour("vap", default_units="kPa")],
            "sm_storage": [stored("soil", default_units="mm")],
            "sfcWind": [stored("ws", default_units="m s-1", attrs={"height": 2.0})],
            "rsds": [stored("srad", default_units="W m-2")],
        },
        match="TerraClimate",
        version=r"^version=(V1\.\d)",
        first_version="V1.0",
    ),
    Product(
        "chirps",
        "CHIRPS",
        {
            "pr": [
                stored(
                    "precip|.*chirps.*",
                    default_units="mm",
                    accepts=unless(r"(?<![a-z])(spe?i(?![a-z])|anom|z.?score)"),
                )
            ]
        },
        match=r"chirps|Climate Hazards",
        version=r"CHIRPS[- ]v(?:ersion )?(\d)",
        missing=-9999,
        prepare=corrections.prepare_chirps,
    ),
    Product(
        "chelsa",
        "CHELSA",
        {
            name: [stored(rf".*CHELSA_{name}_V\.2\.1.*")]
            for name in ("pr", "tas", "tasmin", "tasmax")
        },
        match=r"CHELSA_[a-z]+_\d\d_\d{4}_V\.2\.1",
        prepare=corrections.unpack_chelsa,
    ),
    Product(
        "gridmet",
        "gridMET",
        {
            "pr": [stored("precipitation_amount", default_units="mm")],
            "pet": [
                stored(
                    "potential_evapotranspiration|daily_mean_reference_evapotranspiration_grass",
                    default_units="mm",
                    accepts=is_grass,
                )
            ],
            "tasmin": CF.variables["tasmin"][1:],
            "tasmax": CF.variables["tasmax"][1:],
            "sfcWind": [stored("wind_speed|daily_mean_wind_speed", attrs=_AT_10_M)],
            "rsds": [
                stored("surface_downwelling_shortwave_flux_in_air|daily_mean_shortwave_radiation.*")
            ],
        },
        match=r"gridMET|METDATA|Abatzoglou, J\.T\., 2013",
    ),
    Product(
        "daymet",
        "Daymet",
        {
            "pr": [stored("prcp")],
            "tasmin": [stored("tmin")],
            "tasmax": [stored("tmax")],
            "tdps": [dew_point_of_vapour("vp", default_units="Pa")],
        },
        match="daymet",
        skipped_day=(12, 31),
    ),
    Product(
        "imerg",
        "IMERG",
        {"pr": [stored("precipitation|precipitationCal")]},
        match="IMERG",
        version=r"ProductVersion=V?(\d\d)",
        prepare=corrections.correct_imerg_calendar,
    ),
    Product(
        "gleam",
        "GLEAM",
        {
            "pet": [stored("Ep")],
            "sm": [stored("SMrz|SMroot", default_units="m3 m-3", attrs={"depth": "root zone"})],
        },
        match="GLEAM",
        version=r"GLEAM[_ ]v?(\d\.\d[a-z]?)",
        missing=-999,
    ),
    Product(
        "gldas",
        "GLDAS Noah",
        {
            "pr": [stored("Rainf_f_tavg")],
            "pet": [stored("PotEvap_tavg")],
            "tas": [stored("Tair_f_inst")],
            "tdps": [dew_point_of_humidity("Qair_f_inst", "Psurf_f_inst")],
            "lst": [stored("AvgSurfT_inst")],
            "sm": [
                soil_layers(_NOAH_LAYERS, are_masses=True, if_converted=soil_layers(_NOAH_LAYERS))
            ],
            "sm_storage": [stored("RootMoist_inst")],
            "sfcWind": [stored("Wind_f_inst", attrs=_AT_10_M)],
            "rsds": [stored("SWdown_f_tavg")],
            "ps": [stored("Psurf_f_inst")],
        },
        match="GLDAS",
        version=r"^title=GLDAS[-_ ]?(2\.\d)",
        missing=-9999,
        past_means=r".*_(tavg|acc)",
        prepare=corrections.note_gldas_hours,
    ),
    Product(
        "merra2",
        "MERRA-2",
        {
            "pr": [stored("PRECTOTCORR"), stored("PRECTOTLAND"), stored("PRECTOT")],
            "tas": [stored("T2M"), stored("T2MMEAN")],
            "tasmin": [stored("T2MMIN"), stored("T2M", needs_hours=True)],
            "tasmax": [stored("T2MMAX"), stored("T2M", needs_hours=True)],
            "tdps": [stored("T2MDEW"), dew_point_of_humidity("QV2M", "PS")],
            "lst": [stored("TS"), stored("TSURF")],
            "sm": [stored("RZMC", attrs={"depth": "0-100 cm"})],
            "sfcWind": [
                wind_speed("U2M", "V2M", height=2.0),
                wind_speed("U10M", "V10M", height=10.0),
            ],
            "rsds": [stored("SWGDN")],
            "ps": [stored("PS")],
            "orog": [other_quantity("PHIS", factor=1 / _GRAVITY, units="m")],
        },
        match=r"MERRA-?2|^ShortName=M2",
        prepare=corrections.prefer_reprocessed,
    ),
    Product(
        "noaa-vhp",
        "NOAA STAR vegetation health",
        {
            # Capitals only: our own vci and tci run from 0 to 1 already.
            "vci": [stored(r"(?-i:VCI)|VHP.*\.VCI", units="%")],
            "tci": [stored(r"(?-i:TCI)|VHP.*\.TCI", units="%")],
            "ndvi": [stored(r"SMN|VHP.*\.SMN", units="1")],
            "lst": [stored(r"SMT|VHP.*\.SMT", units="K")],
        },
        match=r"^VHP\.|^PERIOD_OF_YEAR=|Vegetation Health",
        missing=-9999,
        prepare=corrections.place_and_date_vhp,
    ),
    Product(
        "cru-ts",
        "CRU TS",
        {
            "pr": [stored("pre|pr", default_units="mm/month")],
            "pet": [stored("pet", default_units="mm/day")],
            "tas": [stored("tmp|tas", default_units="degC")],
            "tasmin": [stored("tmn|tasmin", default_units="degC")],
            "tasmax": [stored("tmx|tasmax", default_units="degC")],
            "tdps": [dew_point_of_vapour("vap", default_units="hPa")],
        },
        match=r"^(cru_ts|(title|source)=CRU[ _]TS)",
        version=r"^title=CRU TS ?(\d\.\d+)",
    ),
    Product(
        "era5",
        "ERA5",
        {**_ECMWF, "pet": _EVAPORATION},
        match=era5.MATCH,
        accumulation="hour",
        identify=era5.identify,
        prepare=era5.prepare,
    ),
    _ERA5_LAND,
    replace(
        _ERA5_LAND,
        name="era5-land-deaccumulated",
        title="ERA5-Land with hourly amounts",
        accumulation="hour",
        fault=None,
    ),
    CF,
]
BUILT_IN = {product.name: product for product in _BUILT_IN}
REGISTERED: dict[str, Product] = {}


def _holds_own_variable(header: Header, product: Product) -> bool:
    if product.accumulation and era5.holds_amounts(header):
        return True
    return any(
        find_input(header, recipe, number)
        for recipes in product.variables.values()
        for recipe in recipes
        for number in range(len(recipe.inputs))
    )


def recognise(header: Header) -> Product:
    """The first product whose `match` is found in a file, and one of whose variables it holds."""
    for product in (*reversed(REGISTERED.values()), *_BUILT_IN):
        is_match = product.match and re.search(product.match, header.text, re.I | re.MULTILINE)
        if is_match and _holds_own_variable(header, product):
            return BUILT_IN[product.identify(header)] if product.identify else product
    for name, variable in header.variables.items():
        is_ecmwf = {name, variable.former_name} & era5.ACCUMULATED_NAMES
        if is_ecmwf and variable.attrs.get("units") == "m":
            raise UnitsError(
                f"{header.label} holds {name} in 'm', which ECMWF uses for an hour's amount, a "
                "running total and a daily mean, and does not name its source. Pass "
                f"{advice(product='era5')} or {advice(product='era5-land')}, or "
                f"{advice(product='cf')} if it is the total of each step."
            )
    return CF
