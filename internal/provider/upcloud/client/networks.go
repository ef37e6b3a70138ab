package client

import (
	"context"
	"net/http"
)

// Network is a network, or what is to change of one.
type Network struct {
	UUID    string `json:"uuid,omitempty"`
	Name    string `json:"name,omitempty"`
	Zone    string `json:"zone,omitempty"`
	Type    string `json:"type,omitempty"`
	Labels  Labels `json:"labels,omitzero"`
	Subnets struct {
		List []Subnet `json:"ip_network"`
	} `json:"ip_networks,omitzero"`
	Servers struct {
		List []struct {
			UUID  string `json:"uuid"`
			Title string `json:"title"`
		} `json:"server"`
	} `json:"servers,omitzero"`
}

// Subnet is a network's range. A private network has one.
type Subnet struct {
	Address      string `json:"address"`
	Family       string `json:"family"`
	DHCP         string `json:"dhcp"`
	DefaultRoute string `json:"dhcp_default_route"`
}

// Networks lists those that have all of labels.
func (c *Client) Networks(ctx context.Context, labels ...Label) ([]Network, error) {
	return list[Network](ctx, c, "/network?"+filter(labels).Encode(), "networks", "network")
}

// Network reads one.
func (c *Client) Network(ctx context.Context, uuid string) (Network, error) {
	return wrapped[Network](ctx, c, http.MethodGet, "/network/"+uuid, "network", nil)
}

// CreateNetwork makes a private network.
func (c *Client) CreateNetwork(ctx context.Context, network Network) (Network, error) {
	return wrapped[Network](ctx, c, http.MethodPost, "/network", "network", envelope[Network]{"network": network})
}

// ChangeNetwork changes the fields that are set.
func (c *Client) ChangeNetwork(ctx context.Context, uuid string, change Network) error {
	return c.do(ctx, http.MethodPut, "/network/"+uuid, envelope[Network]{"network": change})
}

// DeleteNetwork deletes one that nothing uses.
func (c *Client) DeleteNetwork(ctx context.Context, uuid string) error {
	return c.remove(ctx, "/network/"+uuid)
}
