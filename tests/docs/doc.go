// Package docs holds the Markdown pages to the repository: their links lead
// somewhere, and the Go names that they use exist.
package docs
