// Package replacement is the attribute replace_cluster, without which no plan replaces a whole cluster.
package replacement

import (
	"fmt"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

// Attribute is the name in both resources.
const Attribute = "replace_cluster"

// Schema returns the attribute.
func Schema() schema.Attribute {
	return schema.StringAttribute{Optional: true, Description: "The present name of the cluster, to allow a plan that deletes it and makes another."}
}

// Check fails a plan that would replace the cluster, unless value is one of the cluster's names. If nothing is replaced,
// it warns that a value left in place would allow a later replacement.
func Check(value types.String, cause string, diags *diag.Diagnostics, names ...string) {
	switch allowed := slices.Contains(names, value.ValueString()); {
	case cause != "" && !allowed:
		diags.AddError("This would delete the cluster "+names[0]+" and make another", fmt.Sprintf(
			"%s.\n\nAll that runs in it would be lost. Undo the change, or allow it with %s = %q.", cause, Attribute, names[0]))
	case cause == "" && allowed:
		diags.AddWarning("Nothing replaces the cluster "+names[0]+" now",
			"Remove "+Attribute+": while it is set, any change that needs a new cluster deletes this one.")
	}
}
