import fraud
import pandas as pd
import pytest


def test_detects_fraud_in_file_and_serves_equal_features(tmp_path, capsys):
    payments = fraud.simulate_payments(size=2500, card_count=40, terminal_count=50)
    for name in "t", "reported":
        payments[name] = pd.to_datetime(payments[name], unit="s")
    payments.sample(frac=1, random_state=0).to_csv(tmp_path / "payments.csv")
    assert fraud.main(str(tmp_path / "payments.csv")) > 5 * payments["fraud"].mean()
    assert "same features" in capsys.readouterr().out


def test_error_names_missing_columns(tmp_path):
    fraud.simulate_payments(size=10).drop(columns="reported").to_parquet(
        tmp_path / "payments.parquet"
    )
    with pytest.raises(SystemExit, match="reported"):
        fraud.main(str(tmp_path / "payments.parquet"))
