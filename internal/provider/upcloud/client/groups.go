package client

import (
	"context"
	"net/http"
)

// Group is a server group, or what is to change of one.
type Group struct {
	UUID  string `json:"uuid,omitempty"`
	Title string `json:"title,omitempty"`
	// AntiAffinity is strict, yes or no.
	AntiAffinity string    `json:"anti_affinity,omitempty"`
	Labels       LabelList `json:"labels,omitzero"`
}

// Groups lists those that have all of labels.
func (c *Client) Groups(ctx context.Context, labels ...Label) ([]Group, error) {
	return list[Group](ctx, c, "/server-group?"+filter(labels).Encode(), "server_groups", "server_group")
}

// Group reads one.
func (c *Client) Group(ctx context.Context, uuid string) (Group, error) {
	return wrapped[Group](ctx, c, http.MethodGet, "/server-group/"+uuid, "server_group", nil)
}

// CreateGroup makes an empty one.
func (c *Client) CreateGroup(ctx context.Context, group Group) (Group, error) {
	return wrapped[Group](ctx, c, http.MethodPost, "/server-group", "server_group", envelope[Group]{"server_group": group})
}

// ChangeGroup changes the fields that are set.
func (c *Client) ChangeGroup(ctx context.Context, uuid string, change Group) error {
	return c.do(ctx, http.MethodPatch, "/server-group/"+uuid, envelope[Group]{"server_group": change})
}

// DeleteGroup leaves its servers.
func (c *Client) DeleteGroup(ctx context.Context, uuid string) error {
	return c.remove(ctx, "/server-group/"+uuid)
}

// JoinGroup adds a server that is in no group.
func (c *Client) JoinGroup(ctx context.Context, group, server string) error {
	return c.do(ctx, http.MethodPost, "/server-group/"+group+"/servers", envelope[envelope[string]]{"server": {"uuid": server}})
}

// LeaveGroup takes a server out of its group.
func (c *Client) LeaveGroup(ctx context.Context, group, server string) error {
	return c.remove(ctx, "/server-group/"+group+"/servers/"+server)
}
