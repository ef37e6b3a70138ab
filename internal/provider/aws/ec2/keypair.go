package ec2

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

// keyPair names a node's key pair. One that is imported is named after its key, so another key is another pair.
func (k *chooser) keyPair(w *want) (err error) {
	path := w.EC2.KeyPairFile
	if w.keyPair = w.EC2.KeyPair; path == "" {
		return nil
	}
	if k.keys[path] == nil {
		k.keys[path], err = publicKey(k.file, path)
	}
	w.publicKey = k.keys[path]
	w.keyPair = "strake-" + k.file.Name + "-" + aws.Hash(12, string(w.publicKey))
	return err
}

func keyAddress(name string) engine.Address { return engine.At("key-pair", name) }

func (c *cloud) keyResources(wants []*want) []engine.Resource {
	client := c.session.EC2
	wanted := map[engine.Address]*want{}
	for _, w := range wants {
		if w.publicKey != nil {
			wanted[keyAddress(w.keyPair)] = w
		}
	}
	var resources []engine.Resource
	for _, address := range sorted(wanted) {
		r, tags := engine.Resource{Address: address, Layer: engine.Infrastructure}, c.owner.Tags(address)
		have, exists := c.seen.keys[address]
		if drift := aws.FromEC2(have.Tags).Drift(tags); exists && !drift.Empty() {
			r.Diff = engine.Diff{Action: engine.Update, Reason: drifted, Fields: drift.Fields}
			r.Up = func(ctx context.Context, _ *engine.Step) error { return c.session.Retag(ctx, drift, *have.KeyPairId) }
		} else if !exists {
			r.Diff = engine.Diff{Action: engine.Create, Reason: needed}
			r.Up = aws.Refusable(func(ctx context.Context, step *engine.Step) error {
				return aws.Failed(c.session.Create(ctx, step.Token, func(ctx context.Context) (string, error) {
					return "", aws.Failed(client.ImportKeyPair(ctx, &ec2.ImportKeyPairInput{
						KeyName: new(address.Name()), PublicKeyMaterial: wanted[address].publicKey,
						TagSpecifications: tags.Born(step).On(types.ResourceTypeKeyPair),
					}, aws.Once))
				}))
			})
		}
		resources = append(resources, r)
	}
	for _, address := range sorted(c.seen.keys) {
		if key := c.seen.keys[address]; wanted[address] == nil {
			resources = append(resources, deletion(address, *key.KeyPairId, func(ctx context.Context, _ *engine.Step) error {
				return aws.Gone(aws.Failed(client.DeleteKeyPair(ctx, &ec2.DeleteKeyPairInput{KeyName: key.KeyName})))
			}))
		}
	}
	return resources
}
