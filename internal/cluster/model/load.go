package model

// NodeLoad is what `strake load` did on one node.
type NodeLoad struct {
	Name string `json:"name"`
	// Layers counts those of all the images, and LayersSent those that the node lacked.
	Layers     int   `json:"layers"`
	LayersSent int   `json:"layersSent"`
	BytesSent  int64 `json:"bytesSent"`
	// Problem says why the node does not have the images.
	Problem string `json:"problem,omitempty"`
}
