package client

import (
	"context"
	"encoding/json"
	"net/http"
)

// Prices are those of one zone.
type Prices struct {
	// Currency is the account's. Older replies do not name it.
	Currency string
	// Items are by names such as server_core.
	Items map[string]Price
}

// Price is in cents for an hour of Amount units.
type Price struct {
	Amount float64 `json:"amount"`
	Price  float64 `json:"price"`
}

// Prices reads the price list. A zone that it lacks has no Items.
func (c *Client) Prices(ctx context.Context, zone string) (Prices, error) {
	reply, err := wrapped[struct {
		Currency string `json:"currency"`
		// A zone's name stands among its prices.
		Zones []map[string]json.RawMessage `json:"zone"`
	}](ctx, c, http.MethodGet, "/price", "prices", nil)
	prices := Prices{Currency: reply.Currency, Items: map[string]Price{}}
	for _, entries := range reply.Zones {
		var name string
		if json.Unmarshal(entries["name"], &name) != nil || name != zone {
			continue
		}
		for key, entry := range entries {
			var price Price
			if json.Unmarshal(entry, &price) == nil && price.Amount > 0 {
				prices.Items[key] = price
			}
		}
	}
	return prices, err
}

// URL returns where the API is.
func (c *Client) URL() string { return c.options.URL }
