/*
 * classfile.h
 *	  The rows of a quiet database's pg_class, read without connecting to it.
 */
#ifndef BGV_CLASSFILE_H
#define BGV_CLASSFILE_H

#include "catalog/pg_class.h"
#include "nodes/pg_list.h"

#include "db/databases.h"

typedef struct BgvClassRows
{
	/* Each is a Form_pg_class that names its tablespace and file outright. */
	List *forms;
	int pages; /* that were read */
} BgvClassRows;

extern bool bgv_read_class_file(const BgvDatabase *database,
								BgvClassRows *rows);

#endif
