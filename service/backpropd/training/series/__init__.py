"""What is known of series without any network: their keys, period, seasons, trends and simple forecasts."""
