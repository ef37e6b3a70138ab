package eks

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

func keyAddress(publicKey string) engine.Address { return engine.At("key-pair", digest(publicKey)) }

// keyName follows from the key, since a key pair cannot change.
func (c *cloud) keyName(publicKey string) string {
	if publicKey == "" {
		return ""
	}
	return c.resourceName(digest(publicKey))
}

// ownKey keeps nodes from letting in whoever holds another key of the same name.
func (c *cloud) ownKey(ctx context.Context, name string) error {
	out, err := c.session.EC2.DescribeKeyPairs(ctx, &ec2.DescribeKeyPairsInput{KeyNames: []string{name}})
	if err != nil {
		return err
	}
	var tags aws.Tags
	for _, key := range out.KeyPairs {
		tags = aws.FromEC2(key.Tags)
	}
	return c.owner().Adopt("the key pair "+name, tags)
}

// keyPairs plans those of the pools' public keys, and the deletion of the others.
func (p *planner) keyPairs(pools []pool) {
	wanted := map[string]string{}
	for _, pool := range pools {
		if key := pool.RemoteAccess.PublicKey; key != "" {
			wanted[p.keyName(key)] = key
		}
	}
	for _, name := range sortedKeys(wanted) {
		r, tags := engine.Resource{Address: keyAddress(wanted[name])}, p.tags(keyAddress(wanted[name]))
		if seen, ok := p.seen.keys[name]; ok {
			have := aws.FromEC2(seen.Tags)
			r.Diff = updating(have.Drift(tags).Fields)
			r.Up = func(ctx context.Context, _ *engine.Step) error {
				return p.session.Retag(ctx, have.Drift(tags), *seen.KeyPairId)
			}
		} else {
			r.Diff, r.Up = creating(), func(ctx context.Context, step *engine.Step) error {
				_, err := p.session.EC2.ImportKeyPair(ctx, &ec2.ImportKeyPairInput{
					KeyName: &name, PublicKeyMaterial: []byte(wanted[name]),
					TagSpecifications: tags.Born(step).On(ec2types.ResourceTypeKeyPair),
				})
				if !aws.Is(err, "InvalidKeyPair.Duplicate") {
					return err
				}
				return p.session.Retry(ctx, func(ctx context.Context) error { return p.ownKey(ctx, name) })
			}
		}
		p.add(r)
	}
	for _, name := range sortedKeys(p.seen.keys) {
		if wanted[name] == "" {
			p.remove(engine.Resource{Address: aws.FromEC2(p.seen.keys[name].Tags).Address(), Down: func(ctx context.Context, _ *engine.Step) error {
				_, err := p.session.EC2.DeleteKeyPair(ctx, &ec2.DeleteKeyPairInput{KeyPairId: p.seen.keys[name].KeyPairId})
				return aws.Gone(err)
			}})
		}
	}
}
