"""Factories go through the services, since configuration cannot be saved any other way."""

import factory

from apps.limits.meter import Reading
from apps.limits.models import Limit
from apps.limits.selectors import subject_named
from apps.limits.services import create_limit
from apps.llm_models.models import LlmModel
from apps.llm_models.services import create_model
from apps.projects.models import Project
from apps.projects.services import create_project
from apps.workflows.models import Workflow
from apps.workflows.services import create_workflow
from apps.workspaces.access import command_access
from apps.workspaces.models import Role, User, Workspace
from apps.workspaces.services.roles import create_role
from apps.workspaces.services.workspaces import create_workspace

PASSWORD = "correct horse battery"


def operator(workspace):
    return command_access(workspace.pk, "tests")


class UserFactory(factory.django.DjangoModelFactory):
    class Meta:
        model = User

    email = factory.Sequence(lambda n: f"person{n}@example.com")
    password = factory.django.Password(PASSWORD)


class WorkspaceFactory(factory.django.DjangoModelFactory):
    class Meta:
        model = Workspace

    slug = factory.Sequence(lambda n: f"workspace-{n}")

    @classmethod
    def _create(cls, model_class, **fields):
        return create_workspace(command_access(0, "tests").actor, **fields)


class RoleFactory(factory.django.DjangoModelFactory):
    class Meta:
        model = Role

    workspace = factory.SubFactory(WorkspaceFactory)
    name = factory.Sequence(lambda n: f"Role {n}")
    permissions = ()

    @classmethod
    def _create(cls, model_class, workspace, **fields):
        return create_role(operator(workspace), **fields)


class ProjectFactory(factory.django.DjangoModelFactory):
    class Meta:
        model = Project

    workspace = factory.SubFactory(WorkspaceFactory)
    slug = factory.Sequence(lambda n: f"project-{n}")

    @classmethod
    def _create(cls, model_class, workspace, **fields):
        return create_project(operator(workspace), **fields)


class WorkflowFactory(factory.django.DjangoModelFactory):
    class Meta:
        model = Workflow

    project = factory.SubFactory(ProjectFactory)
    slug = factory.Sequence(lambda n: f"workflow-{n}")

    @classmethod
    def _create(cls, model_class, project, **fields):
        return create_workflow(operator(project.workspace), project, **fields)


class LlmModelFactory(factory.django.DjangoModelFactory):
    class Meta:
        model = LlmModel

    workspace = factory.SubFactory(WorkspaceFactory)
    slug = factory.Sequence(lambda n: f"model-{n}")

    @classmethod
    def _create(cls, model_class, workspace, **fields):
        return create_model(operator(workspace), **fields)


class LimitFactory(factory.django.DjangoModelFactory):
    class Meta:
        model = Limit

    workspace = factory.SubFactory(WorkspaceFactory)
    kind = "tokens"
    scope = "workspace"
    subject = None
    period = factory.LazyAttribute(lambda limit: "" if limit.kind == "parallel" else "day")
    maximum = 1000

    @classmethod
    def _create(cls, model_class, workspace, scope, subject, **fields):
        found = subject_named(Reading(workspace.pk).configuration, scope, subject)
        return create_limit(operator(workspace), found, **fields)
