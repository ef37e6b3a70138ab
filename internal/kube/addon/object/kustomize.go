package object

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	"sigs.k8s.io/yaml"

	"github.com/strake-k8s/strake/internal/secret"
)

func isKustomization(path string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(path))
}

func hasKustomization(dir string) bool {
	return slices.ContainsFunc(konfig.RecognizedKustomizationFileNames(), func(name string) bool {
		_, err := os.Stat(filepath.Join(dir, name))
		return err == nil
	})
}

// kustomizing is held for a build, since Kustomize keeps its schema in a global.
var kustomizing sync.Mutex

// kustomize returns what `kubectl kustomize` would print for a folder.
func kustomize(dir string) ([]Object, error) {
	kustomizing.Lock()
	defer kustomizing.Unlock()
	// One folder's own schema must not pass to the next.
	openapi.ResetOpenAPI()
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	disk := &vettedDisk{FileSystem: filesys.MakeFsOnDisk()}
	built, err := build(disk, dir)
	// Kustomize takes a kustomization that it cannot read for one that is not there.
	if disk.refusal != nil {
		return nil, disk.refusal
	}
	if err != nil {
		return nil, fmt.Errorf("%s: Kustomize: %s", dir, disk.mask(err.Error()))
	}
	var objects []Object
	for i, resource := range built.Resources() {
		source := fmt.Sprintf("%s: object %d from Kustomize", dir, i+1)
		encoded, err := resource.MarshalJSON()
		if err != nil {
			return nil, fmt.Errorf("%s has a key that is not text or a number that is not finite", source)
		}
		found, err := declared(source, encoded)
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

// build turns a panic into an error. Kustomize has one for some mistakes, such as a comma in a name.
func build(disk filesys.FileSystem, dir string) (built resmap.ResMap, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("it gave up, as it does for a name or a prefix with a comma: %v", cause)
		}
	}()
	return krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(disk, dir)
}

// vettedDisk withholds a kustomization that would have Kustomize download or run something. The library has no setting
// against downloads: it fetches any URL, and runs git for a repository.
type vettedDisk struct {
	filesys.FileSystem

	refusal  error
	literals secret.Redactor
}

func (d *vettedDisk) ReadFile(path string) ([]byte, error) {
	data, err := d.FileSystem.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if err := d.vet(path, data); err != nil {
		d.refusal = cmp.Or(d.refusal, fmt.Errorf("%s: %w", path, err))
		return nil, d.refusal
	}
	return data, nil
}

// CleanedAbs keeps the name of a kustomization that is a link, which would otherwise be read under another.
func (d *vettedDisk) CleanedAbs(path string) (filesys.ConfirmedDir, string, error) {
	dir, file, err := d.FileSystem.CleanedAbs(path)
	if err != nil || file == "" || !isKustomization(path) {
		return dir, file, err
	}
	dir, _, err = d.FileSystem.CleanedAbs(filepath.Dir(path))
	return dir, filepath.Base(path), err
}

func (d *vettedDisk) vet(path string, data []byte) error {
	if !isKustomization(path) {
		return nil
	}
	var k types.Kustomization
	var fields any
	if err := cmp.Or(k.Unmarshal(data), yaml.Unmarshal(data, &fields)); err != nil {
		return errors.New(WithoutEcho(err.Error()))
	}
	if k.FixKustomization(); len(k.EnforceFields()) > 0 {
		return errors.New(strings.Join(k.EnforceFields(), ", and "))
	}
	if len(k.HelmCharts)+len(k.HelmChartInflationGenerator) > 0 {
		return errors.New("helmCharts would run the helm program: make the chart an add-on of its own")
	}
	for _, generator := range k.SecretGenerator {
		for _, literal := range generator.LiteralSources {
			d.literals.Add(literal)
		}
	}
	err := refuseRemote("", fields)
	for _, plugin := range slices.Concat(k.Generators, k.Transformers, k.Validators) {
		err = cmp.Or(err, d.vetPlugin(filepath.Dir(path), plugin))
	}
	return err
}

// vetPlugin takes the settings of generators or transformers, or the path of a file of them.
func (d *vettedDisk) vetPlugin(dir, entry string) error {
	path, data := entry, []byte(entry)
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	// A folder could rewrite the settings after they have been looked at.
	if d.IsDir(path) {
		return fmt.Errorf("%s is a folder of generators or transformers: name its files instead", entry)
	}
	if content, err := d.FileSystem.ReadFile(path); err == nil {
		data = content
	}
	decoder := utilyaml.NewYAMLToJSONDecoder(bytes.NewReader(data))
	for {
		var settings map[string]any
		switch err := decoder.Decode(&settings); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return errors.New("each of generators, transformers and validators must be the settings of one, or a file of them")
		case settings != nil && settings["apiVersion"] != konfig.BuiltinPluginApiVersion:
			return fmt.Errorf("%v is a plugin, and Strake runs only Kustomize's own, which have apiVersion: builtin", settings["kind"])
		}
		if err := refuseRemote("", settings); err != nil {
			return err
		}
	}
}

var (
	// pathKey matches the keys under which Kustomize takes paths, and textKey those below which any key may stand.
	pathKey = regexp.MustCompile(`(?i)^(resources|bases|components|crds|configurations|generators|transformers|validators|` +
		`patchesStrategicMerge|paths?|files|envs?|targetFilePath)$`)
	textKey = regexp.MustCompile(`^(commonAnnotations|annotations|commonLabels|labels|metadata)$`)
	// remote matches what Kustomize takes for a URL or a repository, also after the KEY= of a generator's file.
	remote = regexp.MustCompile(`(?i)^(?:[^=\n]*=)?(?:https?:|git::|[a-z][a-z0-9+.-]*://|[a-z][a-z0-9-]*@[^/:]*[/:]|github\.com[/:])`)
)

func refuseRemote(key string, value any) (err error) {
	switch value := value.(type) {
	case string:
		if pathKey.MatchString(key) && remote.MatchString(value) {
			return fmt.Errorf("%s names a URL or a repository, and Kustomize may not use the network: copy that into the folder, "+
				"or list its URL in manifests with a checksum", key)
		}
	case []any:
		for _, item := range value {
			err = cmp.Or(err, refuseRemote(key, item))
		}
	case map[string]any:
		for key, item := range value {
			if !textKey.MatchString(key) {
				err = cmp.Or(err, refuseRemote(key, item))
			}
		}
	}
	return err
}

// kustomizeEcho matches where Kustomize quotes a whole object or patch, or the bytes of a line.
var kustomizeEcho = regexp.MustCompile(`(?s)(?:map\[|\{\s*["{]|\[patch: |\n).*|\[[0-9 ]{8,}\]`)

// mask takes out of Kustomize's message what may be a Secret's.
func (d *vettedDisk) mask(message string) string {
	return d.literals.Redact(kustomizeEcho.ReplaceAllString(WithoutEcho(strings.TrimSpace(message)), "…"))
}
