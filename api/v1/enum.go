package v1

// Enum is a type with a fixed set of values.
type Enum interface {
	// Options lists the values.
	Options() []string
}

func options[T ~string](values ...T) []string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = string(value)
	}
	return texts
}

// Options lists the sources.
func (Source) Options() []string { return options(FromUpstream, FromPackages) }

// Options lists the ways to transfer a bundle.
func (Transfer) Options() []string { return options(TransferPush, TransferDownload) }

// Options lists the syntaxes.
func (InventoryFormat) Options() []string { return options(InventoryINI, InventoryYAML) }

// Options lists the ways to treat swap.
func (Swap) Options() []string { return options(SwapOff, SwapKeep) }

// Options lists what a disk can hold.
func (Filesystem) Options() []string { return options(Ext4, XFS, Btrfs, SwapFS, RawDisk) }

// Options lists the pod networks.
func (CNI) Options() []string { return options(CNIVXLAN, CNICilium, CNICalico, CNIFlannel, CNINone) }

// Options lists the roles.
func (Role) Options() []string { return options(RoleControlPlane, RoleWorker) }

// Options lists the ways to verify a host.
func (HostKeyPolicy) Options() []string { return options(HostKeysKnown, HostKeysAcceptNew) }
