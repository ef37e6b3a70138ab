package client

import (
	"context"
	"net/http"
)

// Account is the caller's.
type Account struct {
	Username string `json:"username"`
}

// Zone is a place for servers.
type Zone struct {
	ID string `json:"id"`
}

// Size is a number of cores, and memory in MiB.
type Size struct {
	Cores  Number `json:"core_number"`
	Memory Number `json:"memory_amount"`
}

// Plan is a size with a name, and the GiB of disk that its price includes.
type Plan struct {
	Name    string `json:"name"`
	Storage Number `json:"storage_size"`
	Tier    string `json:"storage_tier"`
	Size
}

// Account checks the credentials.
func (c *Client) Account(ctx context.Context) (Account, error) {
	return wrapped[Account](ctx, c, http.MethodGet, "/account", "account", nil)
}

// Zones lists those that the account can use.
func (c *Client) Zones(ctx context.Context) ([]Zone, error) {
	return list[Zone](ctx, c, "/zone", "zones", "zone")
}

// Plans lists the servers' plans.
func (c *Client) Plans(ctx context.Context) ([]Plan, error) {
	return list[Plan](ctx, c, "/plan", "plans", "plan")
}

// Sizes lists what a server without a plan can have.
func (c *Client) Sizes(ctx context.Context) ([]Size, error) {
	return list[Size](ctx, c, "/server_size", "server_sizes", "server_size")
}
