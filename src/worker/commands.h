/*
 * commands.h
 *	  Reacts to users' commands.
 */
#ifndef BGV_COMMANDS_H
#define BGV_COMMANDS_H

#include "catalog/objectaccess.h"
#include "nodes/nodes.h"

extern void bgv_before_command(Node *statement);
extern void bgv_on_object_access(ObjectAccessType access, Oid catalog,
								 Oid object);

#endif
