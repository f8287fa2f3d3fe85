law: greenshields
