import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('annotation', '0005_latest_judgments'),
        ('jobs', '0001_initial'),
    ]

    operations = [
        migrations.AddField(
            model_name='queue',
            name='job',
            field=models.ForeignKey(help_text='The last to add items.', null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to='jobs.job'),
        ),
    ]
