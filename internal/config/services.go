package config

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
)

// service checks a service, and gives each of its files a content, a mode and an owner.
func (l *loader) service(at location, service v1.Service) {
	at.mustKey("the service name", nameRule)
	at.at("packages").mustEach(packageRule)
	at.at("units").mustEach(unitRule)
	for _, script := range []location{at.at("script"), at.at("check")} {
		if strings.ContainsRune(script.text(), 0) {
			script.fail("%s has a NUL character, which bash cannot read", script.name)
		}
	}

	for _, fileAt := range at.at("files").each() {
		file := service.Files[fileAt.name]
		fileAt.mustKey("the file", hostPathRule)
		switch content, source := fileAt.at("content"), fileAt.at("source"); {
		case content.ok() && source.ok():
			source.failKey("a file has content or source, not both")
		case source.ok():
			file.Content, file.Source = l.read(source), ""
		case !content.written() && !source.written():
			fileAt.failKey(`the file needs content or source; an empty one has content: ""`)
		}
		fileAt.at("mode").must(modeRule)
		mode, _ := strconv.ParseUint(strings.TrimPrefix(cmp.Or(file.Mode, "644"), "0o"), 8, 32)
		file.Mode = fmt.Sprintf("%04o", mode)
		fileAt.at("owner").must(ownerRule)
		file.Owner = cmp.Or(file.Owner, "root")
		service.Files[fileAt.name] = file
	}
}

// checkServicesTogether checks the order of a node's services, and that no two write one file.
func checkServicesTogether(n Node, from origin) {
	services, files := map[string]location{}, claims{}
	for _, name := range sortedKeys(n.Services) {
		services[name] = from.locate("services", name)
		for _, file := range services[name].at("files").each() {
			files.take("the file", file.name, n.Name, file)
		}
	}
	// A level that could not be read may hold the service that seems to be missing.
	for _, level := range []location{from.node, from.pool, from.root.at("defaults")} {
		if level.at("services").broken {
			return
		}
	}
	checkOrder(services, "node "+quoted(n.Name).String()+" has no service")
}
