package karpenter

import (
	"sync"

	"github.com/aws/karpenter-provider-aws/pkg/apis"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/util/yaml"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
)

// CRDs returns the CRDs that the controller needs. Helm never upgrades them, so they are applied before it runs.
func CRDs() []map[string]any {
	var all []map[string]any
	for _, source := range [][]byte{apis.EC2NodeClassCRD, apis.NodeClaimCRD, apis.NodeOverlayCRD, apis.NodePoolCRD} {
		var crd map[string]any
		must(yaml.Unmarshal(source, &crd))
		all = append(all, crd)
	}
	return all
}

// definition is what an API server makes of a CRD.
type definition struct {
	apiVersion string
	structure  *schema.Structural
	values     validation.SchemaValidator
	rules      *cel.Validator
}

// definitions are by kind. Each is compiled on first use, since most commands need none.
var definitions = map[string]func() definition{
	NodeClassKind: sync.OnceValue(func() definition { return compile(apis.EC2NodeClassCRD) }),
	NodePoolKind:  sync.OnceValue(func() definition { return compile(apis.NodePoolCRD) }),
}

func compile(source []byte) definition {
	var crd apiextensionsv1.CustomResourceDefinition
	must(yaml.Unmarshal(source, &crd))
	version := crd.Spec.Versions[0]
	var props apiextensions.JSONSchemaProps
	must(apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(version.Schema.OpenAPIV3Schema, &props, nil))
	structure, err := schema.NewStructural(&props)
	must(err)
	values, _, err := validation.NewSchemaValidator(&props)
	must(err)
	return definition{crd.Spec.Group + "/" + version.Name, structure, values, cel.NewValidator(structure, true, celconfig.PerCallLimit)}
}

// must is for errors that only a broken CRD in the build can cause.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
