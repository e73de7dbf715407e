"""An option that does not suit the input is refused or named, and never ignored."""

import pytest

import gridrought as gd


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, ds = tmp_path_factory.mktemp("inputs"), gd.sample(shape=(4, 6))
    gd.write(ds.pr, folder / "pr.nc")
    gd.write(gd.spi(ds.pr, scale=3), folder / "spi.nc")
    gd.write(gd.spi(ds.pr, scale=1).rename("other"), folder / "other.nc")
    series = ds.tas[:, 1, 4]
    series.drop_vars(["lat", "lon"]).to_netcdf(folder / "tas.nc")
    series.to_series().rename("enso").to_csv(folder / "enso.csv")
    (folder / "sites.csv").write_text(f"station,lat,lon\na,{series.lat.item()},{series.lon.item()}")
    return folder


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("zonal-mean spi.nc --missing 0 --keep-faulty", 0, "--keep-faulty` is not used"),
        ("zonal-mean spi.nc --units mm", 1, "Leave out `--units mm`"),
        ("trend spi.nc --max-missing 3", 0, "`--max-missing 3` is not used"),
        ("trend spi.nc --freq dekad", 1, "keeps its own step"),
        ("trend spi.nc --variable x --variable spi", 1, "--variable once"),
        ("at-stations pr.nc --locations sites.csv --missing 0", 0, "`--missing 0` is not used"),
        ("select-features enso.csv --target enso --skip-columns x", 1, "`--skip-columns x`"),
        ("select-features --add other.nc --target spi.nc --period 1990", 1, "`--period 1990`"),
        ("regional sites.csv --lmoments --period 1990", 1, "`--period 1990`"),
        ("integrated-index enso.csv --bbox 0,0,1,1", 1, "Leave out `--bbox"),
        ("merge a=pr.nc b=pr.nc c=pr.nc --units mm/day", 1, "--product-units"),
        ("evaluate a=enso.csv --gauges enso.csv --bbox 0,0,1,1", 1, "Leave out `--bbox"),
        ("forecast pr.nc --model ridge --no-tune --grid alpha=1,2", 1, "Leave out --no-tune"),
        ("cross-correlation enso.csv spi.nc --scale 12", 1, "--scale 12 is not in the data"),
    ],
)
def test_an_option_that_does_not_apply(
    cli, folder, tmp_path, monkeypatch, command, status, message
):
    monkeypatch.chdir(folder)
    found, _, err = cli(*command.split(), "-o", tmp_path / "out.nc")
    assert found == status and message in err


def test_an_option_that_the_function_takes_is_not_called_unused(cli, folder, tmp_path):
    words = ["--method", "thornthwaite", "--lat", 40, "-o", tmp_path / "pet.nc"]
    assert cli("pet", folder / "tas.nc", *words)[::2] == (0, "")
