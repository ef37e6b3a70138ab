package aws

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/strake-k8s/strake/internal/engine"
)

// KeyPair is a public key for Strake to import. A key pair cannot change, so its name has to follow from the key.
type KeyPair struct {
	Address   engine.Address
	Name      string
	PublicKey []byte
	Tags      Tags
}

// KeyPairs returns the key pairs that match, or with no filters all of the region's.
func (s *Session) KeyPairs(ctx context.Context, filters []types.Filter) ([]types.KeyPairInfo, error) {
	out, err := s.EC2.DescribeKeyPairs(ctx, &ec2.DescribeKeyPairsInput{Filters: filters})
	if err != nil {
		return nil, err
	}
	return out.KeyPairs, nil
}

// ImportKeyPair makes a key pair that carries the step's token.
func (s *Session) ImportKeyPair(ctx context.Context, step *engine.Step, pair KeyPair, options ...func(*ec2.Options)) error {
	return Failed(s.EC2.ImportKeyPair(ctx, &ec2.ImportKeyPairInput{
		KeyName: &pair.Name, PublicKeyMaterial: pair.PublicKey, TagSpecifications: pair.Tags.WithToken(step).On(types.ResourceTypeKeyPair),
	}, options...))
}

// DeleteKeyPair returns the step that deletes a key pair. One that is gone is no error.
func (s *Session) DeleteKeyPair(input *ec2.DeleteKeyPairInput) engine.Act {
	return func(ctx context.Context, _ *engine.Step) error { return Gone(Failed(s.EC2.DeleteKeyPair(ctx, input))) }
}

// PlanKeyPair compares a key pair with the one that exists, if have is not nil. The caller gives the change its reason.
func (s *Session) PlanKeyPair(pair KeyPair, have *types.KeyPairInfo, create engine.Act) engine.Resource {
	r := engine.Resource{Address: pair.Address, Layer: engine.Infrastructure}
	if have == nil {
		r.Action, r.Up = engine.Create, create
	} else if drift := FromEC2(have.Tags).Drift(pair.Tags); !drift.Empty() {
		r.Action, r.Fields = engine.Update, drift.Fields
		r.Up = func(ctx context.Context, _ *engine.Step) error { return s.Retag(ctx, drift, *have.KeyPairId) }
	}
	return r
}
