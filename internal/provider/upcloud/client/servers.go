package client

import (
	"context"
	"net/http"
)

// The states of a server.
const (
	Started     = "started"
	Stopped     = "stopped"
	Maintenance = "maintenance"
	Faulty      = "error"
)

// The devices that a server can boot from.
const (
	BootDisk  = "disk"
	BootCDROM = "cdrom"
)

// CustomPlan is the plan of a server that is sized by cores and memory.
const CustomPlan = "custom"

// Server is a server, less the passwords that the API sends with it.
type Server struct {
	UUID     string    `json:"uuid"`
	Hostname string    `json:"hostname"`
	Title    string    `json:"title"`
	Zone     string    `json:"zone"`
	State    string    `json:"state"`
	Plan     string    `json:"plan"`
	Cores    Number    `json:"core_number"`
	Memory   Number    `json:"memory_amount"`
	Group    string    `json:"server_group"`
	Labels   LabelList `json:"labels"`

	// A list lacks the rest.
	Firewall   string     `json:"firewall"`
	Networking Networking `json:"networking"`
	Storage    struct {
		Devices []Device `json:"storage_device"`
	} `json:"storage_devices"`
}

// Device is a storage on a server.
type Device struct {
	Type    string `json:"type,omitempty"`
	Address string `json:"address,omitempty"`
	Storage string `json:"storage,omitempty"`
	Title   string `json:"storage_title,omitempty"`
}

// Networking holds a server's interfaces.
type Networking struct {
	Interfaces struct {
		List []Interface `json:"interface"`
	} `json:"interfaces"`
}

// Interface is a server's link to one network.
type Interface struct {
	// Index counts from 1, and gives the order in which the guest finds its interfaces.
	Index     int    `json:"index,omitempty"`
	Type      string `json:"type"`
	Network   string `json:"network,omitempty"`
	Addresses struct {
		List []Address `json:"ip_address"`
	} `json:"ip_addresses"`
}

// Address is an IP address.
type Address struct {
	Family   string `json:"family"`
	Address  string `json:"address,omitempty"`
	Floating string `json:"floating,omitempty"`
}

// NewInterface asks for one that gets one address.
func NewInterface(index int, kind, family, network string) Interface {
	link := Interface{Index: index, Type: kind, Network: network}
	link.Addresses.List = []Address{{Family: family}}
	return link
}

// NewServer asks for a server.
type NewServer struct {
	Zone             string     `json:"zone"`
	Hostname         string     `json:"hostname"`
	Title            string     `json:"title"`
	Plan             string     `json:"plan,omitempty"`
	Cores            int        `json:"core_number,omitempty"`
	Memory           int        `json:"memory_amount,omitempty"`
	Metadata         string     `json:"metadata"`
	Firewall         string     `json:"firewall,omitempty"`
	BootOrder        string     `json:"boot_order,omitempty"`
	PasswordDelivery string     `json:"password_delivery"`
	UserData         string     `json:"user_data,omitempty"`
	Group            string     `json:"server_group,omitempty"`
	Labels           LabelList  `json:"labels,omitzero"`
	Networking       Networking `json:"networking"`
	Login            struct {
		Username       string `json:"username"`
		CreatePassword string `json:"create_password"`
		Keys           struct {
			List []string `json:"ssh_key"`
		} `json:"ssh_keys"`
	} `json:"login_user,omitzero"`
	Storage struct {
		Devices []NewDevice `json:"storage_device"`
	} `json:"storage_devices"`
}

// NewDevice is a disk that is made with its server.
type NewDevice struct {
	Action    string `json:"action"`
	Storage   string `json:"storage"`
	Title     string `json:"title"`
	Size      int    `json:"size"`
	Tier      string `json:"tier,omitempty"`
	Encrypted string `json:"encrypted,omitempty"`
	Labels    Labels `json:"labels,omitempty"`
}

// ServerChange holds what is to change. The rest stays.
type ServerChange struct {
	Plan      string    `json:"plan,omitempty"`
	Cores     Number    `json:"core_number,omitempty"`
	Memory    Number    `json:"memory_amount,omitempty"`
	Firewall  string    `json:"firewall,omitempty"`
	BootOrder string    `json:"boot_order,omitempty"`
	Labels    LabelList `json:"labels,omitzero"`
}

// Stop says how to stop a server. A soft stop turns hard after Timeout seconds.
type Stop struct {
	Type    string `json:"stop_type"`
	Timeout Number `json:"timeout"`
}

// Rule is a firewall rule. An empty field matches anything.
type Rule struct {
	Direction            string `json:"direction"`
	Action               string `json:"action"`
	Family               string `json:"family,omitempty"`
	Protocol             string `json:"protocol,omitempty"`
	ICMPType             string `json:"icmp_type,omitempty"`
	SourceFirst          string `json:"source_address_start,omitempty"`
	SourceLast           string `json:"source_address_end,omitempty"`
	SourcePortFirst      Number `json:"source_port_start,omitempty"`
	SourcePortLast       Number `json:"source_port_end,omitempty"`
	DestinationFirst     string `json:"destination_address_start,omitempty"`
	DestinationLast      string `json:"destination_address_end,omitempty"`
	DestinationPortFirst Number `json:"destination_port_start,omitempty"`
	DestinationPortLast  Number `json:"destination_port_end,omitempty"`
	Comment              string `json:"comment,omitempty"`
}

// Servers lists those that have all of labels.
func (c *Client) Servers(ctx context.Context, labels ...Label) ([]Server, error) {
	return paged("/server", labels, func(path string) ([]Server, error) { return list[Server](ctx, c, path, "servers", "server") })
}

// Server reads one in full.
func (c *Client) Server(ctx context.Context, uuid string) (Server, error) {
	return wrapped[Server](ctx, c, http.MethodGet, "/server/"+uuid, "server", nil)
}

// CreateServer returns a server that is in maintenance, and then starts by itself.
func (c *Client) CreateServer(ctx context.Context, server NewServer) (Server, error) {
	return wrapped[Server](ctx, c, http.MethodPost, "/server", "server", envelope[NewServer]{"server": server})
}

// ChangeServer changes the fields that are set.
func (c *Client) ChangeServer(ctx context.Context, uuid string, change ServerChange) error {
	return c.do(ctx, http.MethodPut, "/server/"+uuid, envelope[ServerChange]{"server": change})
}

// StartServer returns once it runs.
func (c *Client) StartServer(ctx context.Context, uuid string) error {
	return c.do(ctx, http.MethodPost, "/server/"+uuid+"/start", envelope[struct{}]{"server": {}})
}

// StopServer returns while it still runs.
func (c *Client) StopServer(ctx context.Context, uuid string, how Stop) error {
	return c.do(ctx, http.MethodPost, "/server/"+uuid+"/stop", envelope[Stop]{"stop_server": how})
}

// DeleteServer leaves all of its disks. The API can delete them too, but would include those that Strake did not make.
func (c *Client) DeleteServer(ctx context.Context, uuid string) error {
	return c.remove(ctx, "/server/"+uuid)
}

// Attach puts a storage on a server.
func (c *Client) Attach(ctx context.Context, server string, device Device) error {
	return c.do(ctx, http.MethodPost, "/server/"+server+"/storage/attach", envelope[Device]{"storage_device": device})
}

// Detach takes the storage at a device's address off a server.
func (c *Client) Detach(ctx context.Context, server, address string) error {
	return c.do(ctx, http.MethodPost, "/server/"+server+"/storage/detach", envelope[Device]{"storage_device": {Address: address}})
}

// Rules reads a server's firewall rules, in order.
func (c *Client) Rules(ctx context.Context, server string) ([]Rule, error) {
	return list[Rule](ctx, c, "/server/"+server+"/firewall_rule", "firewall_rules", "firewall_rule")
}

// SetRules replaces all of a server's firewall rules.
func (c *Client) SetRules(ctx context.Context, server string, rules []Rule) error {
	return c.do(ctx, http.MethodPut, "/server/"+server+"/firewall_rule", envelope[envelope[[]Rule]]{"firewall_rules": {"firewall_rule": rules}})
}

// AddInterface gives a stopped server one more.
func (c *Client) AddInterface(ctx context.Context, server string, link Interface) error {
	return c.do(ctx, http.MethodPost, "/server/"+server+"/networking/interface", envelope[Interface]{"interface": link})
}
