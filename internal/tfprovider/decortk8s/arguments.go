package decortk8s

import (
	"context"
	"sync"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/strake-k8s/strake/internal/provider/decort"
	"github.com/strake-k8s/strake/internal/provider/decort/api"
	"github.com/strake-k8s/strake/internal/secret"
)

// argument is a text argument of the provider block.
type argument struct {
	name, description string
	sensitive         bool
	value             *string
}

func textArguments(s *api.Settings) []argument {
	return []argument{
		{"authenticator", "decs3o (or oauth2), bvs, jwt or legacy. By default it follows from the credentials.", false, (*string)(&s.Mode)},
		{"controller_url", "Or DECORT_CONTROLLER_URL.", false, &s.ControllerURL},
		{"oauth2_url", "Or DECORT_OAUTH2_URL.", false, &s.OAuth2URL},
		{"domain", "Or DECORT_DOMAIN.", false, &s.Domain},
		{"app_id", "Or DECORT_APP_ID.", false, &s.AppID},
		{"app_secret", "Or DECORT_APP_SECRET.", true, &s.AppSecret},
		{"user", "Or DECORT_USER.", false, &s.User},
		{"password", "Or DECORT_PASSWORD.", true, &s.Password},
		{"bvs_user", "Or DECORT_BVS_USER.", false, &s.BVSUser},
		{"bvs_password", "Or DECORT_BVS_PASSWORD.", true, &s.BVSPassword},
		{"jwt", "Or DECORT_JWT.", true, &s.JWT},
		{"ca_certificate", "A private CA of the platform, as PEM text.", false, &s.CA},
	}
}

// Arguments returns the arguments of the provider block.
func Arguments() map[string]schema.Attribute {
	const inMemory = "This has no effect: tokens stay in memory, and are renewed a minute before they end."
	all := map[string]schema.Attribute{
		"allow_unverified_ssl": schema.BoolAttribute{Optional: true, Description: "Accepts any certificate from the platform."},
		"path_cfg":             schema.StringAttribute{Optional: true, DeprecationMessage: inMemory},
		"path_token":           schema.StringAttribute{Optional: true, DeprecationMessage: inMemory},
		"time_to_refresh":      schema.Int64Attribute{Optional: true, DeprecationMessage: inMemory},
	}
	for _, a := range textArguments(new(api.Settings)) {
		all[a.name] = schema.StringAttribute{Optional: true, Sensitive: a.sensitive, Description: a.description}
	}
	return all
}

// Platform is the DECORT configuration in a provider block. It is validated only when a resource needs it.
type Platform struct {
	// unknown means that some arguments are not known until apply.
	unknown bool
	client  func() (*api.Client, error)
}

// Configure reads a provider block.
func Configure(ctx context.Context, config tfsdk.Config, diags *diag.Diagnostics) *Platform {
	var settings api.Settings
	for _, a := range textArguments(&settings) {
		var value types.String
		diags.Append(config.GetAttribute(ctx, path.Root(a.name), &value)...)
		*a.value = value.ValueString()
	}
	var unverified types.Bool
	diags.Append(config.GetAttribute(ctx, path.Root("allow_unverified_ssl"), &unverified)...)
	settings.Unverified = unverified.ValueBool()
	return &Platform{
		unknown: !config.Raw.IsFullyKnown(),
		client:  sync.OnceValues(func() (*api.Client, error) { return api.New(settings, new(secret.Redactor), decort.UsualPace().Poll) }),
	}
}
