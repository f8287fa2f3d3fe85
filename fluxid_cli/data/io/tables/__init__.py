"""Parsing of text files and workbooks into tables of named columns."""
