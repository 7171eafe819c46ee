// Package dashboard embeds the page that shows a node, or a whole testnet. The page is plain
// JavaScript modules with no build step, and loads nothing from outside. It polls the API's
// /snapshots route.
package dashboard

import (
	"embed"
	"net/http"
)

//go:embed index.html assets
var files embed.FS

// Handler serves the page at / and its files under /assets/.
func Handler() http.Handler { return http.FileServerFS(files) }
